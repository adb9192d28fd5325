#include "pg/compat/plpgsql.hpp"

#include "pg/handles.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "plpgsql.h"
}

namespace kept::pg {
namespace {

class SqlCollector {
 public:
  explicit SqlCollector(const PLpgSQL_function& function) : function_(function) {
    for (int number = 0; number < function.ndatums; ++number) variable(number);
    for (int i = 0; i < function.fn_nargs; ++i)
      found.variables.emplace('$' + std::to_string(i + 1), typeOf(function.fn_argvarnos[i]));
    visit(function.action);
    // FOUND, SQLERRM and GET DIAGNOSTICS give back something of what was only done for its effect.
    for (EmbeddedSql& sql : found.sql) {
      if (sql.use == Use::Effect && reads_outcomes_) sql.use = Use::Value;
    }
  }

  void visit(const PLpgSQL_stmt_block* block) {
    add(block->body);
    for (const auto* handler :
         each<PLpgSQL_exception>(block->exceptions != nullptr ? block->exceptions->exc_list : NIL))
      add(handler->action);
  }

  PlpgsqlBody found;

 private:
  using Use = EmbeddedSql::Use;

  [[nodiscard]] Oid typeOf(int number) const {
    const PLpgSQL_datum* datum = function_.datums[number];
    if (datum->dtype == PLPGSQL_DTYPE_VAR) return as<PLpgSQL_var>(datum)->datatype->typoid;
    return datum->dtype == PLPGSQL_DTYPE_REC ? as<PLpgSQL_rec>(datum)->rectypeid : RECORDOID;
  }

  void variable(int number) {
    const PLpgSQL_datum* datum = function_.datums[number];
    if (datum->dtype != PLPGSQL_DTYPE_VAR && datum->dtype != PLPGSQL_DTYPE_REC) return;
    found.variables.emplace(as<PLpgSQL_variable>(datum)->refname, typeOf(number));
    addAs(Use::Value, as<PLpgSQL_variable>(datum)->default_val, typeOf(number));
    if (datum->dtype == PLPGSQL_DTYPE_VAR) add(as<PLpgSQL_var>(datum)->cursor_explicit_expr);
  }

  void addAs(Use use, const PLpgSQL_expr* expression, Oid target = RECORDOID) {
    if (expression == nullptr) return;
    found.sql.push_back({expression->query, expression->parseMode, use, target});
    for (const char* word : {"found", "sqlerrm"})
      reads_outcomes_ = reads_outcomes_ || strcasestr(expression->query, word) != nullptr;
  }

  // A bare variable is compiled to its number.
  void addResult(const PLpgSQL_expr* expression, int variable) {
    addAs(Use::Value, expression, function_.fn_rettype);
    const auto* returned = variable >= 0 ? as<PLpgSQL_variable>(function_.datums[variable]) : nullptr;
    if (returned == nullptr || returned->dtype == PLPGSQL_DTYPE_ROW) return;
    PLpgSQL_expr name{};
    name.query =
        *returned->refname == '$' ? returned->refname : as<char>(call(quote_identifier, returned->refname));
    name.parseMode = RAW_PARSE_PLPGSQL_EXPR;
    addAs(Use::Value, &name, function_.fn_rettype);
  }

  void addOne(const PLpgSQL_expr* expression) { addAs(Use::Value, expression); }

  void addOne(const List* statements) {
    for (const auto* statement : each<PLpgSQL_stmt>(statements)) dispatch(statement);
  }

  template <class... Parts>
  void add(const Parts*... parts) {
    (addOne(parts), ...);
  }

  void addDynamic(const PLpgSQL_expr* text, const List* parameters) {
    addAs(Use::Statement, text);
    for (const auto* parameter : each<PLpgSQL_expr>(parameters)) add(parameter);
  }

  void visit(const PLpgSQL_stmt_if* choice) {
    add(choice->cond, choice->then_body, choice->else_body);
    for (const auto* branch : each<PLpgSQL_if_elsif>(choice->elsif_list)) add(branch->cond, branch->stmts);
  }

  void visit(const PLpgSQL_stmt_case* choice) {
    addAs(Use::Value, choice->t_expr, InvalidOid);
    add(choice->else_stmts);
    for (const auto* branch : each<PLpgSQL_case_when>(choice->case_when_list))
      add(branch->expr, branch->stmts);
  }

  void visit(const PLpgSQL_stmt_raise* raise) {
    for (const auto* parameter : each<PLpgSQL_expr>(raise->params)) addAs(Use::Effect, parameter);
    for (const auto* option : each<PLpgSQL_raise_option>(raise->options)) addAs(Use::Effect, option->expr);
  }

  void visit(const PLpgSQL_stmt_dynfors* loop) {
    add(loop->body);
    addDynamic(loop->query, loop->params);
  }

  void visit(const PLpgSQL_stmt_open* open) {
    add(open->argquery, open->query);
    addDynamic(open->dynquery, open->params);
  }

  void visit(const PLpgSQL_stmt_return_query* exit) {
    add(exit->query);
    addDynamic(exit->dynquery, exit->params);
  }

  void visit(const PLpgSQL_stmt_dynexecute* execute) { addDynamic(execute->query, execute->params); }
  void visit(const PLpgSQL_stmt_while* loop) { add(loop->cond, loop->body); }
  void visit(const PLpgSQL_stmt_fori* loop) { add(loop->lower, loop->upper, loop->step, loop->body); }
  void visit(const PLpgSQL_stmt_fors* loop) { add(loop->query, loop->body); }
  void visit(const PLpgSQL_stmt_forc* loop) { add(loop->argquery, loop->body); }
  void visit(const PLpgSQL_stmt_foreach_a* loop) { add(loop->expr, loop->body); }
  void visit(const PLpgSQL_stmt_return* exit) { addResult(exit->expr, exit->retvarno); }
  void visit(const PLpgSQL_stmt_return_next* exit) { addResult(exit->expr, exit->retvarno); }
  void visit(const PLpgSQL_stmt_assign* assignment) {
    addAs(Use::Value, assignment->expr, typeOf(assignment->varno));
  }

  void visit(const PLpgSQL_stmt_assert* check) {
    add(check->cond);
    addAs(Use::Effect, check->message);
  }

  void dispatch(const PLpgSQL_stmt* statement) {
    checkStackDepth();
    switch (statement->cmd_type) {
      // clang-format off
      case PLPGSQL_STMT_BLOCK: return visit(as<PLpgSQL_stmt_block>(statement));
      case PLPGSQL_STMT_IF: return visit(as<PLpgSQL_stmt_if>(statement));
      case PLPGSQL_STMT_CASE: return visit(as<PLpgSQL_stmt_case>(statement));
      case PLPGSQL_STMT_WHILE: return visit(as<PLpgSQL_stmt_while>(statement));
      case PLPGSQL_STMT_FORI: return visit(as<PLpgSQL_stmt_fori>(statement));
      case PLPGSQL_STMT_FORS: return visit(as<PLpgSQL_stmt_fors>(statement));
      case PLPGSQL_STMT_FORC: return visit(as<PLpgSQL_stmt_forc>(statement));
      case PLPGSQL_STMT_FOREACH_A: return visit(as<PLpgSQL_stmt_foreach_a>(statement));
      case PLPGSQL_STMT_RETURN_QUERY: return visit(as<PLpgSQL_stmt_return_query>(statement));
      case PLPGSQL_STMT_RAISE: return visit(as<PLpgSQL_stmt_raise>(statement));
      case PLPGSQL_STMT_ASSERT: return visit(as<PLpgSQL_stmt_assert>(statement));
      case PLPGSQL_STMT_DYNEXECUTE: return visit(as<PLpgSQL_stmt_dynexecute>(statement));
      case PLPGSQL_STMT_DYNFORS: return visit(as<PLpgSQL_stmt_dynfors>(statement));
      case PLPGSQL_STMT_OPEN: return visit(as<PLpgSQL_stmt_open>(statement));
      case PLPGSQL_STMT_LOOP: return add(as<PLpgSQL_stmt_loop>(statement)->body);
      case PLPGSQL_STMT_ASSIGN: return visit(as<PLpgSQL_stmt_assign>(statement));
      case PLPGSQL_STMT_EXIT: return add(as<PLpgSQL_stmt_exit>(statement)->cond);
      case PLPGSQL_STMT_RETURN: return visit(as<PLpgSQL_stmt_return>(statement));
      case PLPGSQL_STMT_RETURN_NEXT: return visit(as<PLpgSQL_stmt_return_next>(statement));
      case PLPGSQL_STMT_EXECSQL: return add(as<PLpgSQL_stmt_execsql>(statement)->sqlstmt);
      case PLPGSQL_STMT_FETCH: return add(as<PLpgSQL_stmt_fetch>(statement)->expr);
      case PLPGSQL_STMT_CALL: return add(as<PLpgSQL_stmt_call>(statement)->expr);
      case PLPGSQL_STMT_PERFORM: return addAs(Use::Effect, as<PLpgSQL_stmt_perform>(statement)->expr);
      case PLPGSQL_STMT_GETDIAG: reads_outcomes_ = true; return;
      case PLPGSQL_STMT_CLOSE: case PLPGSQL_STMT_COMMIT: case PLPGSQL_STMT_ROLLBACK: return;
        // clang-format on
    }
  }

  const PLpgSQL_function& function_;
  bool reads_outcomes_ = false;
};

}  // namespace

bool isPlpgsql(Oid function) {
  const Oid language = CachedRow(PROCOID, function).form<FormData_pg_proc>()->prolang;
  return std::strcmp(call(get_language_name, language, false), "plpgsql") == 0;
}

// As the language's validator does it, which needs no arguments.
PlpgsqlBody plpgsqlBodyOf(Oid function) {
  const auto compile = reinterpret_cast<decltype(&plpgsql_compile)>(
      call(load_external_function, "$libdir/plpgsql", "plpgsql_compile", true, nullptr));
  FmgrInfo info{};
  info.fn_oid = function;
  info.fn_mcxt = CurrentMemoryContext;
  auto* arguments = allocate<FunctionCallInfoBaseData>();
  arguments->flinfo = &info;
  return SqlCollector(*call(compile, arguments, true)).found;
}

}  // namespace kept::pg

#include "pg/compat/plpgsql.hpp"

#include <span>

#include "pg/handles.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "plpgsql.h"
}

namespace kept::pg {
namespace {

class SqlCollector {
 public:
  void variable(const PLpgSQL_datum* datum) {
    if (const auto* scalar = as<PLpgSQL_var>(datum); datum->dtype == PLPGSQL_DTYPE_VAR) {
      found.variable_types.push_back(scalar->datatype->typoid);
      add(scalar->default_val, scalar->cursor_explicit_expr);
    }
    if (const auto* record = as<PLpgSQL_rec>(datum); datum->dtype == PLPGSQL_DTYPE_REC) {
      found.variable_types.push_back(record->rectypeid);
      add(record->default_val);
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

  void addAs(Use use, const PLpgSQL_expr* expression) {
    if (expression != nullptr) found.sql.push_back({expression->query, expression->parseMode, use});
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
    add(choice->t_expr, choice->else_stmts);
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
  void visit(const PLpgSQL_stmt_assert* check) { add(check->cond, check->message); }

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
      case PLPGSQL_STMT_ASSIGN: return add(as<PLpgSQL_stmt_assign>(statement)->expr);
      case PLPGSQL_STMT_EXIT: return add(as<PLpgSQL_stmt_exit>(statement)->cond);
      case PLPGSQL_STMT_RETURN: return add(as<PLpgSQL_stmt_return>(statement)->expr);
      case PLPGSQL_STMT_RETURN_NEXT: return add(as<PLpgSQL_stmt_return_next>(statement)->expr);
      case PLPGSQL_STMT_EXECSQL: return add(as<PLpgSQL_stmt_execsql>(statement)->sqlstmt);
      case PLPGSQL_STMT_FETCH: return add(as<PLpgSQL_stmt_fetch>(statement)->expr);
      case PLPGSQL_STMT_CALL: return add(as<PLpgSQL_stmt_call>(statement)->expr);
      case PLPGSQL_STMT_PERFORM: return addAs(Use::Effect, as<PLpgSQL_stmt_perform>(statement)->expr);
      case PLPGSQL_STMT_GETDIAG: case PLPGSQL_STMT_CLOSE: case PLPGSQL_STMT_COMMIT: case PLPGSQL_STMT_ROLLBACK: return;
        // clang-format on
    }
  }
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
  const PLpgSQL_function* compiled = call(compile, arguments, true);
  SqlCollector collector;
  for (const PLpgSQL_datum* datum : std::span(compiled->datums, compiled->ndatums)) collector.variable(datum);
  collector.visit(compiled->action);
  return collector.found;
}

}  // namespace kept::pg

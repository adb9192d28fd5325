#include "engine/checks/text_body.hpp"

#include "pg/compat/plpgsql.hpp"
#include "pg/handles.hpp"
#include "query/time/time_words.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/reloptions.h"
#include "catalog/pg_language.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
}

namespace kept::engine {
namespace {

using Use = pg::EmbeddedSql::Use;

const char* stringIn(const void* node) {
  const auto* literal = pg::as<A_Const>(node);
  return node != nullptr && IsA(node, A_Const) && !literal->isnull && IsA(&literal->val, String)
             ? literal->val.sval.sval
             : nullptr;
}

// Runs under a guard.
bool listRawNodes(Node* node, void* list) {
  if (node == nullptr) return false;
  *static_cast<List**>(list) = lappend(*static_cast<List**>(list), node);
  return raw_expression_tree_walker(node, KEPT_WALKER(listRawNodes), list);
}

class BodyReader {
 public:
  void read(const pg::EmbeddedSql& sql) {
    for (auto* raw : pg::each<RawStmt>(
             pg::call(raw_parser, sql.text.c_str(), static_cast<RawParseMode>(sql.parse_mode)))) {
      if (sql.use == Use::Statement) {
        execute(pg::as<SelectStmt>(raw->stmt));
      } else if (IsA(raw->stmt, SelectStmt) || IsA(raw->stmt, PLAssignStmt)) {
        List* nodes = NIL;
        pg::call(listRawNodes, raw->stmt, &nodes);
        for (Node* node : pg::each<Node>(nodes)) note(node, sql.use == Use::Effect);
      } else {
        body.runs_commands = true;
      }
    }
  }

  TextBody body;

 private:
  void execute(const SelectStmt* expression) {
    const char* text = list_length(expression->targetList) == 1
                           ? stringIn(pg::as<ResTarget>(linitial(expression->targetList))->val)
                           : nullptr;
    if (text != nullptr) return read({text, RAW_PARSE_DEFAULT, Use::Value});
    body.runs_computed_sql = true;
  }

  void note(Node* node, bool for_effect) {
    if (IsA(node, RangeVar)) {
      const Oid relation = pg::call(RangeVarGetRelidExtended, pg::as<RangeVar>(node), AccessShareLock,
                                    RVR_MISSING_OK, nullptr, nullptr);
      if (OidIsValid(relation)) body.relations.push_back(relation);
    }
    if (IsA(node, FuncCall)) function(pg::as<FuncCall>(node), for_effect);
    if (IsA(node, A_Expr)) operation(pg::as<A_Expr>(node), for_effect);
    if (IsA(node, TypeCast) && !for_effect) cast(pg::as<TypeCast>(node));
    if (IsA(node, SQLValueFunction) && !for_effect) body.keywords.push_back(node);
  }

  void function(const FuncCall* call, bool for_effect) {
    const char* literal = call->args != NIL ? stringIn(linitial(call->args)) : nullptr;
    TextBody::Call& noted =
        body.calls.emplace_back(TextBody::Call{{}, literal != nullptr ? literal : "", for_effect});
    const int count = list_length(call->args) + (call->agg_within_group ? list_length(call->agg_order) : 0);
    for (auto* found = pg::call(FuncnameGetCandidates, call->funcname, count, NIL, !call->func_variadic, true,
                                false, true);
         found != nullptr; found = found->next) {
      if (OidIsValid(found->oid)) noted.candidates.push_back(found->oid);
    }
  }

  void operation(const A_Expr* operation, bool for_effect) {
    TextBody::Call& noted = body.calls.emplace_back(TextBody::Call{{}, "", for_effect});
    for (auto* found =
             pg::call(OpernameGetCandidates, operation->name, operation->lexpr != nullptr ? 'b' : 'l', true);
         found != nullptr; found = found->next) {
      if (const Oid code = pg::call(get_opcode, found->oid)) noted.candidates.push_back(code);
    }
  }

  void cast(const TypeCast* cast) {
    const Oid type = pg::call(LookupTypeNameOid, nullptr, cast->typeName, true);
    if (!OidIsValid(type)) return;
    body.types.push_back(type);
    if (!query::holdsTimes(type)) return;
    const Node* value = cast->arg;
    while (IsA(value, TypeCast)) value = pg::as<TypeCast>(value)->arg;
    const char* literal = stringIn(value);
    body.parses_times = body.parses_times || literal == nullptr;
    body.names_the_time = body.names_the_time || (literal != nullptr && query::holdsTimeWord(literal));
  }
};

}  // namespace

TextBody textBodyOf(Oid function) {
  const pg::CachedRow row(PROCOID, function);
  const auto* form = row.form<FormData_pg_proc>();
  BodyReader reader;
  if (form->prolang == SQLlanguageId) {
    const Datum source = row.attribute(Anum_pg_proc_prosrc).value_or(0);
    reader.read({pg::guard([&] { return TextDatumGetCString(source); }), RAW_PARSE_DEFAULT, Use::Value});
  } else if (pg::isPlpgsql(function)) {
    const pg::PlpgsqlBody compiled = pg::plpgsqlBodyOf(function);
    for (const pg::EmbeddedSql& sql : compiled.sql) reader.read(sql);
    // An assignment or a RETURN casts through text by itself. The arguments come first.
    const auto& variables = compiled.variable_types;
    reader.body.parses_times =
        reader.body.parses_times || query::holdsTimes(form->prorettype) ||
        std::any_of(variables.begin() + form->pronargs, variables.end(), query::holdsTimes);
    reader.body.types.insert(reader.body.types.end(), variables.begin(), variables.end());
  }
  reader.body.types.insert(reader.body.types.end(), form->proargtypes.values,
                           form->proargtypes.values + form->pronargs);
  return reader.body;
}

std::optional<std::string> searchPathOf(Oid function) {
  const pg::CachedRow row(PROCOID, function);
  for (const auto* setting : pg::each<DefElem>(
           pg::call(untransformRelOptions, row.attribute(Anum_pg_proc_proconfig).value_or(0)))) {
    if (pg_strcasecmp(setting->defname, "search_path") == 0) return pg::as<String>(setting->arg)->sval;
  }
  return std::nullopt;
}

}  // namespace kept::engine

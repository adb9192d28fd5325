#include "engine/checks/text_body.hpp"

#include <set>

#include "catalog/declaration/options.hpp"
#include "catalog/tables/system_table.hpp"
#include "pg/compat/plpgsql.hpp"
#include "pg/values/builtins.hpp"
#include "query/calls.hpp"
#include "query/expand.hpp"
#include "query/make.hpp"
#include "query/time/time_words.hpp"
#include "row/column_type.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/reloptions.h"
#include "catalog/pg_language.h"
#include "parser/parse_func.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
}

namespace kept::engine {
namespace {

using query::stringIn;
using Use = pg::EmbeddedSql::Use;
using Variables = std::multimap<std::string, Oid>;  // the type of each name, and of each $n

// Null for a name of none, or of several that differ.
Node* variableNamed(const ParseState* state, const std::string& name) {
  const auto [first, last] = static_cast<const Variables*>(state->p_ref_hook_state)->equal_range(name);
  if (first == last || pg::call(get_typtype, first->second) == TYPTYPE_PSEUDO ||
      std::any_of(first, last, [type = first->second](const auto& other) { return other.second != type; }))
    return nullptr;
  auto* value = KEPT_NODE(Param);
  value->paramkind = PARAM_EXTERN;
  value->paramid = 1;
  value->paramtype = first->second;
  value->paramtypmod = -1;
  value->paramcollid = pg::call(get_typcollation, first->second);
  return pg::as<Node>(value);
}

Node* resolveNumber(ParseState* state, ParamRef* reference) {
  return pg::entry([&] { return variableNamed(state, '$' + std::to_string(reference->number)); });
}

// A variable, or a field of one. Where a column has the name too, PostgreSQL reports the clash.
Node* resolveName(ParseState* state, ColumnRef* reference, Node* /*column*/) {
  if (list_length(reference->fields) > 2 || !IsA(llast(reference->fields), String)) return nullptr;
  Node* value = pg::entry([&] { return variableNamed(state, strVal(linitial(reference->fields))); });
  if (value == nullptr || list_length(reference->fields) == 1) return value;
  return ParseFuncOrColumn(state, list_make1(llast(reference->fields)), list_make1(value), state->p_last_srf,
                           nullptr, false, reference->location);
}

// Parse analysis of one statement, without running the function. Null where that takes what only a call can
// tell, such as a polymorphic argument's type or a record's fields, and for a statement that is in error.
Query* analyzeInBody(const Node* select, const std::string& text, const Variables& variables,
                     TextBody& body) {
  Query* analyzed = nullptr;
  const auto error = pg::attempt([&] {
    ParseState* state = pg::call(make_parsestate, nullptr);
    state->p_sourcetext = text.c_str();
    state->p_ref_hook_state = pg::as<void>(&variables);
    state->p_paramref_hook = resolveNumber;
    state->p_post_columnref_hook = resolveName;
    analyzed = pg::call(transformStmt, state, pg::copy(select));
    query::spellOutDefaults(analyzed);
  });
  if (error && isMissingName(error->code())) body.missing.emplace(error->what(), error->code());
  return error ? nullptr : analyzed;
}

bool givesString(const TargetEntry* output) {
  const Oid type = query::typeOf(output->expr);
  return pg::call(type_is_collatable, type) && !query::holdsTimes(type);
}

class BodyReader {
 public:
  BodyReader(Variables variables, Oid result) : variables_(std::move(variables)) {
    has_times_ = query::holdsTimes(result);
    for (const auto& [name, type] : variables_) {
      has_times_ = has_times_ || query::holdsTimes(type);
      body.types.push_back(type);
    }
  }

  void read(const pg::EmbeddedSql& sql) {
    for (auto* raw : pg::each<RawStmt>(
             pg::call(raw_parser, sql.text.c_str(), static_cast<RawParseMode>(sql.parse_mode)))) {
      Node* select =
          IsA(raw->stmt, PLAssignStmt) ? pg::as<Node>(pg::as<PLAssignStmt>(raw->stmt)->val) : raw->stmt;
      if (sql.use == Use::Statement) {
        execute(pg::as<SelectStmt>(select));
      } else if (IsA(select, SelectStmt)) {
        statement(select, sql);
      } else {
        body.runs_commands = true;
      }
    }
  }

  TextBody body;

 private:
  // An assignment or a RETURN casts through text by itself.
  void statement(Node* select, const pg::EmbeddedSql& sql) {
    const std::vector<Node*> nodes = query::rawNodesIn(select);
    const bool for_effect = sql.use == Use::Effect;
    const bool to_time =
        !for_effect &&
        (sql.target == RECORDOID ? has_times_ : OidIsValid(sql.target) && query::holdsTimes(sql.target));
    Query* analyzed = for_effect ? nullptr : analyzeInBody(select, sql.text, variables_, body);
    if (analyzed == nullptr) {
      body.parses_times = body.parses_times || to_time;
      for (const Node* node : nodes) {
        if (IsA(node, CommonTableExpr)) ctes_.insert(pg::as<CommonTableExpr>(node)->ctename);
      }
      for (Node* node : nodes) note(node, for_effect);
      return;
    }
    body.analyzed.push_back(analyzed);
    const bool gives_string = pg::each<TargetEntry>(analyzed->targetList).any(givesString);
    body.parses_times = body.parses_times || (to_time && gives_string);
    for (const Node* node : nodes) {
      if (isTimeWord(node) &&
          ((to_time && gives_string) || becameTime(analyzed, pg::as<A_Const>(node)->location)))
        body.names_the_time = true;
    }
  }

  static bool isTimeWord(const Node* node) {
    const char* text = stringIn(node);
    return text != nullptr && query::holdsTimeWord(text);
  }

  // Analysis has read the literal at this place of the text, and left only the time that it meant then.
  static bool becameTime(const Query* analyzed, int location) {
    return std::ranges::any_of(pg::nodesIn<Const>(analyzed, T_Const), [&](const Const* value) {
      return value->location == location && query::holdsTimes(value->consttype);
    });
  }

  void execute(const SelectStmt* expression) {
    const char* text = list_length(expression->targetList) == 1
                           ? stringIn(pg::as<ResTarget>(linitial(expression->targetList))->val)
                           : nullptr;
    // Its $n are not the function's.
    const pg::Scoped none(variables_, {});
    if (text != nullptr) return read({text, RAW_PARSE_DEFAULT, Use::Value, RECORDOID});
    body.runs_computed_sql = true;
  }

  void note(Node* node, bool for_effect) {
    if (IsA(node, RangeVar)) {
      const Oid relation = pg::call(RangeVarGetRelidExtended, pg::as<RangeVar>(node), AccessShareLock,
                                    RVR_MISSING_OK, nullptr, nullptr);
      const char* name = pg::as<RangeVar>(node)->relname;
      if (OidIsValid(relation)) {
        body.relations.push_back(relation);
      } else if (!ctes_.contains(name)) {
        body.missing.emplace("relation \"" + std::string(name) + "\" does not exist",
                             ERRCODE_UNDEFINED_TABLE);
      }
    }
    if (IsA(node, InsertStmt) || IsA(node, UpdateStmt) || IsA(node, DeleteStmt) || IsA(node, MergeStmt))
      body.runs_commands = true;
    if (IsA(node, FuncCall)) function(pg::as<FuncCall>(node), for_effect);
    if (IsA(node, A_Expr)) operation(pg::as<A_Expr>(node), for_effect);
    if (IsA(node, A_Indirection)) field(llast(pg::as<A_Indirection>(node)->indirection), for_effect);
    if (IsA(node, ColumnRef) && list_length(pg::as<ColumnRef>(node)->fields) > 1)
      field(llast(pg::as<ColumnRef>(node)->fields), for_effect);
    if (isTimeWord(node) && has_times_ && !for_effect && pg::call(pg::readsAsTimestamp, stringIn(node)))
      body.names_the_time = true;
    if (IsA(node, TypeCast) && !for_effect) cast(pg::as<TypeCast>(node));
    if (IsA(node, SQLValueFunction) && !for_effect) body.keywords.push_back(node);
  }

  // `row.f` may call f(row).
  void field(const void* name, bool for_effect) {
    if (!IsA(name, String)) return;
    for (auto* found = pg::call(FuncnameGetCandidates, pg::listOf(name), 1, NIL, false, true, false, true);
         found != nullptr; found = found->next) {
      if (OidIsValid(found->oid) && !pg::isBuiltIn(found->oid) && holdsRows(found->args[0]))
        body.calls.push_back({{found->oid}, "", for_effect});
    }
  }

  void function(const FuncCall* call, bool for_effect) {
    const Oid as_type = pg::call(TypenameGetTypid, strVal(llast(call->funcname)));  // date(text) is a cast
    if (!for_effect && OidIsValid(as_type) && query::holdsTimes(as_type)) body.parses_times = true;
    const char* literal = call->args != NIL ? stringIn(linitial(call->args)) : nullptr;
    TextBody::Call& noted =
        body.calls.emplace_back(TextBody::Call{{}, literal != nullptr ? literal : "", for_effect});
    const int count = list_length(call->args) + (call->agg_within_group ? list_length(call->agg_order) : 0);
    for (auto* found = pg::call(FuncnameGetCandidates, call->funcname, count, NIL, !call->func_variadic, true,
                                false, true);
         found != nullptr; found = found->next) {
      if (OidIsValid(found->oid)) noted.candidates.push_back(found->oid);
    }
    if (noted.candidates.empty()) noteMissing("function", call->funcname, ERRCODE_UNDEFINED_FUNCTION);
  }

  void noteMissing(const std::string& kind, List* name, int code) {
    body.missing.emplace(kind + ' ' + pg::call(NameListToString, name) + " does not exist", code);
  }

  void operation(const A_Expr* operation, bool for_effect) {
    TextBody::Call& noted = body.calls.emplace_back(TextBody::Call{{}, "", for_effect});
    for (auto* found =
             pg::call(OpernameGetCandidates, operation->name, operation->lexpr != nullptr ? 'b' : 'l', true);
         found != nullptr; found = found->next) {
      if (const Oid code = pg::call(get_opcode, found->oid)) noted.candidates.push_back(code);
    }
    if (noted.candidates.empty()) noteMissing("operator", operation->name, ERRCODE_UNDEFINED_FUNCTION);
  }

  void cast(const TypeCast* cast) {
    const Oid type = pg::call(LookupTypeNameOid, nullptr, cast->typeName, true);
    if (!OidIsValid(type)) return noteMissing("type", cast->typeName->names, ERRCODE_UNDEFINED_OBJECT);
    body.types.push_back(type);
    if (!query::holdsTimes(type)) return;
    const Node* value = cast->arg;
    while (IsA(value, TypeCast)) value = pg::as<TypeCast>(value)->arg;
    body.parses_times = body.parses_times || stringIn(value) == nullptr;
    body.names_the_time = body.names_the_time || isTimeWord(value);
  }

  Variables variables_;
  std::set<std::string> ctes_;
  bool has_times_;
};

Variables argumentsOf(const pg::CachedRow& function) {
  const auto* form = function.form<FormData_pg_proc>();
  char** names = nullptr;
  const int named =
      pg::call(get_func_input_arg_names, function.attribute(Anum_pg_proc_proargnames).value_or(0),
               function.attribute(Anum_pg_proc_proargmodes).value_or(0), &names);
  Variables arguments;
  for (int i = 0; i < form->pronargs; ++i) {
    arguments.emplace('$' + std::to_string(i + 1), form->proargtypes.values[i]);
    if (i < named && names[i] != nullptr) arguments.emplace(names[i], form->proargtypes.values[i]);
  }
  return arguments;
}

}  // namespace

bool isMissingName(int error_code) {
  return error_code == ERRCODE_UNDEFINED_FUNCTION || error_code == ERRCODE_UNDEFINED_TABLE ||
         error_code == ERRCODE_UNDEFINED_OBJECT;
}

TextBody textBodyOf(Oid function) {
  const pg::CachedRow row(PROCOID, function);
  const auto* form = row.form<FormData_pg_proc>();
  pg::PlpgsqlBody source;
  if (form->prolang == SQLlanguageId) {
    const std::string text = catalog::textOf(row.attribute(Anum_pg_proc_prosrc));
    source = {{{text, RAW_PARSE_DEFAULT, Use::Value, form->prorettype}}, argumentsOf(row)};
  } else if (pg::isPlpgsql(function)) {
    source = pg::plpgsqlBodyOf(function);
    // They were compiled as integers.
    const auto is_polymorphic = [](Oid type) { return IsPolymorphicType(type); };
    if (std::any_of(form->proargtypes.values, form->proargtypes.values + form->pronargs, is_polymorphic)) {
      for (auto& [name, type] : source.variables)
        type = type == INT4OID || type == INT4ARRAYOID ? ANYELEMENTOID : type;
    }
  }
  BodyReader reader(source.variables, form->prorettype);
  for (const pg::EmbeddedSql& sql : source.sql) reader.read(sql);
  return reader.body;
}

pg::Settings settingsOf(Oid function) {
  pg::Settings settings;
  const pg::CachedRow row(PROCOID, function);
  for (const auto* setting : pg::each<DefElem>(
           pg::call(untransformRelOptions, row.attribute(Anum_pg_proc_proconfig).value_or(0)))) {
    if (pg_strcasecmp(setting->defname, "search_path") == 0 || catalog::isPinnedSetting(setting->defname))
      settings.emplace_back(setting->defname, strVal(setting->arg));
  }
  return settings;
}

}  // namespace kept::engine

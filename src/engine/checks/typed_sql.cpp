#include "engine/checks/typed_sql.hpp"

#include "pg/handles.hpp"
#include "query/expand.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/analyze.h"
#include "parser/parse_func.h"
}

namespace kept::engine {
namespace {

using Variables = std::multimap<std::string, Oid>;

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

}  // namespace

Query* analyzeInBody(const Node* select, const std::string& text, const Variables& variables) {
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
  return error ? nullptr : analyzed;
}

}  // namespace kept::engine

#include "engine/checks/stored_time_words.hpp"

#include "catalog/declaration/json.hpp"
#include "catalog/tables/system_table.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "pg/values/printing.hpp"
#include "pg/values/type_parts.hpp"
#include "query/calls.hpp"
#include "query/make.hpp"
#include "query/time/time_words.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/jsonb.h"
}

namespace kept::engine {
namespace {

using MemberNames = std::vector<std::string>;

// With keys, the value is a JSON object or a list of them, of which only those members become times.
template <class Expression>
void addCheck(Expression*& value, const MemberNames& keys = {}) {
  if (IsA(value, Const) && keys.empty()) return;
  const Const* given = pg::call(makeConst, TEXTARRAYOID, -1, DEFAULT_COLLATION_OID, -1,
                                catalog::textArray(keys), false, false);
  auto* check = pg::as<FuncExpr>(
      query::makeCall(pg::extensionFunction("check_times"), query::typeOf(value), pg::listOf(value, given)));
  check->funccollid = pg::call(exprCollation, pg::as<Node>(value));
  value = pg::as<Expression>(check);
}

bool isJson(Oid type) { return type == JSONOID || type == JSONBOID; }

// For json_populate_record, json_to_recordset and their like.
void checkRecordSource(FuncExpr* call, TupleDesc fields) {
  if (!pg::isBuiltIn(call->funcid) || pg::call(func_volatile, call->funcid) != PROVOLATILE_STABLE) return;
  MemberNames keys;
  for (int i = 0; i < fields->natts; ++i) {
    if (query::holdsTimes(TupleDescAttr(fields, i)->atttypid))
      keys.emplace_back(NameStr(TupleDescAttr(fields, i)->attname));
  }
  for (int i = 0; i < list_length(call->args) && !keys.empty(); ++i) {
    void*& argument = lfirst(list_nth_cell(call->args, i));
    if (isJson(query::typeOf(argument))) addCheck(argument, keys);
  }
}

// A row or a document has text in it too.
void checkArguments(List* arguments) {
  for (int i = 0; i < list_length(arguments); ++i) {
    void** place = &lfirst(list_nth_cell(arguments, i));
    if (IsA(*place, NamedArgExpr)) place = reinterpret_cast<void**>(&pg::as<NamedArgExpr>(*place)->arg);
    if (IsA(*place, TargetEntry)) place = reinterpret_cast<void**>(&pg::as<TargetEntry>(*place)->expr);
    const auto is_text = [](Oid type) {
      return pg::call(type_is_collatable, type) || isJson(type) || type == XMLOID ||
             (!pg::isBuiltIn(type) && pg::call(get_typtype, type) == TYPTYPE_BASE);
    };
    if (pg::containsType(query::typeOf(*place), is_text)) addCheck(*place);
  }
}

void checkTextOf(Node* node, const std::set<Oid>& parsers) {
  if (IsA(node, CoerceViaIO) && query::holdsTimes(query::typeOf(node)) && !query::asTimeWordCast(node))
    addCheck(pg::as<CoerceViaIO>(node)->arg);
  if (Node** document = pg::jsonInputOf(node); document != nullptr && query::holdsTimes(query::typeOf(node)))
    addCheck(*document);
  if (auto* table = pg::as<TableFunc>(node); IsA(node, TableFunc) &&
                                             query::typeOf(table->docexpr) == XMLOID &&
                                             pg::each<Oid>(table->coltypes).any(query::holdsTimes))
    addCheck(table->docexpr);
  if (auto* from = pg::as<RangeTblFunction>(node);
      IsA(node, RangeTblFunction) && from->funccolnames != NIL && IsA(from->funcexpr, FuncExpr)) {
    checkRecordSource(pg::as<FuncExpr>(from->funcexpr),
                      pg::call(BuildDescFromLists, from->funccolnames, from->funccoltypes,
                               from->funccoltypmods, from->funccolcollations));
  }
  if (std::ranges::any_of(query::functionsOf(node), [&](Oid called) { return parsers.contains(called); })) {
    if (IsA(node, OpExpr)) checkArguments(pg::as<OpExpr>(node)->args);
    if (IsA(node, FuncExpr)) checkArguments(pg::as<FuncExpr>(node)->args);
    if (IsA(node, Aggref)) checkArguments(pg::as<Aggref>(node)->args);
    if (IsA(node, WindowFunc)) checkArguments(pg::as<WindowFunc>(node)->args);
  }
  if (!IsA(node, FuncExpr)) return;
  auto* call = pg::as<FuncExpr>(node);

  if (const Oid type = pg::call(getBaseType, call->funcresulttype);
      OidIsValid(pg::call(get_typ_typrelid, type)))
    checkRecordSource(call, pg::call(lookup_rowtype_tupdesc_copy, type, -1));
}

// The text may be a list, a range, a row or a document, so each of its pieces is tried.
void refuseRelativeTimes(const std::string& text) {
  constexpr const char* kDelimiters = "{}[](),\"<>";
  for (std::size_t start = 0; (start = text.find_first_not_of(kDelimiters, start)) != std::string::npos;) {
    const std::string piece = text.substr(start, text.find_first_of(kDelimiters, start) - start);
    start += piece.size();
    if (!query::holdsTimeWord(piece) || !pg::call(pg::readsAsTimestamp, piece.c_str())) continue;
    pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED,
               "a kept view cannot read the stored text \"" + piece + "\" as a date or a time",
               "Its meaning moves with the clock, and no write announces that.",
               "Store the date or the time itself, or set kept.maintain = 'manual'."});
  }
}

void refuseRelativeTimesAt(const std::string& json, Datum keys) {
  const Datum parsed = catalog::jsonbDatum(json);
  JsonbIterator* iterator = pg::call(JsonbIteratorInit, &pg::as<Jsonb>(DatumGetPointer(parsed))->root);
  const std::vector<Datum> names = catalog::elementsOf(keys);
  JsonbValue value{};
  int objects = 0;
  bool wanted = false;
  while (const JsonbIteratorToken token = pg::call(JsonbIteratorNext, &iterator, &value, false)) {
    objects += token == WJB_BEGIN_OBJECT ? 1 : token == WJB_END_OBJECT ? -1 : 0;
    if (token > WJB_ELEM || value.type != jbvString) continue;
    const std::string text(value.val.string.val, value.val.string.len);
    if (token == WJB_KEY && objects == 1) wanted = std::ranges::count(names, text, catalog::textOf) > 0;
    if (token != WJB_KEY && wanted) refuseRelativeTimes(text);
  }
}

}  // namespace

void checkStoredTimeWords(Query* expanded, const std::set<Oid>& parsers) {
  // A node can stand in several places of the tree.
  std::set<const Node*> checked;
  for (Node* node : pg::nodesIn(expanded)) {
    if (checked.insert(node).second) checkTextOf(node, parsers);
  }
}

}  // namespace kept::engine

KEPT_FUNCTION(kept_check_times) {
  using namespace kept;
  const std::string text =
      pg::printValue(pg::call(get_fn_expr_argtype, fcinfo->flinfo, 0), PG_GETARG_DATUM(0));
  if (!query::holdsTimeWord(text)) return PG_GETARG_DATUM(0);
  const bool has_keys = pg::guard([&] { return ARR_NDIM(PG_GETARG_ARRAYTYPE_P(1)) > 0; });
  has_keys ? engine::refuseRelativeTimesAt(text, PG_GETARG_DATUM(1)) : engine::refuseRelativeTimes(text);
  return PG_GETARG_DATUM(0);
}

#include "query/aggregates/aggregate_calls.hpp"

#include <string_view>

#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_aggregate.h"
#include "utils/array.h"
}

namespace kept::query {
namespace {

using Handle = algebra::Expr;
using TotalKind = Accumulation::Kind;

// An ORDER BY asks for floats to be added in that order, with its rounding.
std::optional<TotalKind> arithmetic(const Aggref* call, std::string_view name) {
  const Oid argument = linitial_oid(call->aggargtypes);
  const bool spread = name.starts_with("var") || name.starts_with("stddev");
  if (argument == FLOAT4OID || argument == FLOAT8OID) {
    const bool of_pairs = name == "corr" || name.starts_with("covar_") || name.starts_with("regr_");
    const bool exact = of_pairs ? call->aggdistinct == NIL : spread || name == "sum" || name == "avg";
    return exact && (call->aggorder == NIL || call->aggdistinct != NIL) ? std::optional(TotalKind::Float)
                                                                        : std::nullopt;
  }
  const bool number =
      argument == INT2OID || argument == INT4OID || argument == INT8OID || argument == NUMERICOID;
  if (!number && argument != INTERVALOID && argument != MONEYOID) return std::nullopt;
  if (name.starts_with("bit_")) return TotalKind::Bits;
  if (name == "sum") return TotalKind::Sum;
  if (name == "avg") return TotalKind::Average;
  return spread ? std::optional(TotalKind::Variance) : std::nullopt;
}

// Null unless they are constant and in range. PostgreSQL is left to raise its error for any other.
const Const* fractionsOf(const Aggref* call) {
  const auto* given =
      pg::as<Const>(pg::call(eval_const_expressions, nullptr, pg::as<Node>(linitial(call->aggdirectargs))));
  if (!IsA(given, Const) || given->constisnull) return nullptr;
  const auto is_valid = [](std::optional<double> fraction) {
    return !fraction || (*fraction >= 0 && *fraction <= 1);
  };
  return std::ranges::all_of(fractionsIn(given), is_valid) ? given : nullptr;
}

const TargetEntry* firstArgumentOf(const Aggref* call) { return pg::as<TargetEntry>(linitial(call->args)); }

std::optional<Accumulation> orderedSet(const Aggref* call, Accumulation how) {
  const auto* order = pg::as<SortGroupClause>(linitial(call->aggorder));
  how.order = order->sortop;
  how.collation = pg::call(exprCollation, pg::as<Node>(firstArgumentOf(call)->expr));
  how.kind = how.name == "mode" ? TotalKind::Mode : TotalKind::Percentile;
  if (how.kind == TotalKind::Mode) return how;
  how.fractions = how.name.starts_with("percentile_") ? fractionsOf(call) : nullptr;
  const bool sortable = Expressions().isIndexable(keyOf(order, 0), {firstArgumentOf(call)->expr});
  return how.fractions != nullptr && sortable ? std::optional(how) : std::nullopt;
}

}  // namespace

std::vector<std::optional<double>> fractionsIn(const Const* fractions) {
  if (fractions->consttype == FLOAT8OID) return {DatumGetFloat8(fractions->constvalue)};
  Datum* values = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  pg::guard([&] {
    deconstruct_array(DatumGetArrayTypeP(fractions->constvalue), FLOAT8OID, sizeof(float8), true,
                      TYPALIGN_DOUBLE, &values, &nulls, &count);
  });
  std::vector<std::optional<double>> all;
  for (int i = 0; i < count; ++i)
    all.push_back(nulls[i] ? std::nullopt : std::optional(DatumGetFloat8(values[i])));
  return all;
}

std::optional<Accumulation> accumulationOf(Handle expr) {
  if (!IsA(nodeOf(expr), Aggref)) return std::nullopt;
  const auto* call = pg::as<Aggref>(expr.handle);
  if (call->aggfnoid == F_COUNT_ || call->aggfnoid == F_COUNT_ANY) return Accumulation{TotalKind::Count};
  if (call->aggkind == AGGKIND_HYPOTHETICAL || call->args == NIL) return std::nullopt;
  if (!pg::isBuiltIn(call->aggfnoid)) {
    return call->aggfnoid == pg::extensionFunction("any_of")
               ? std::optional(Accumulation{TotalKind::AnyValue})
               : std::nullopt;
  }
  Accumulation how{TotalKind::Extreme, pg::call(get_func_name, call->aggfnoid),
                   pg::CachedRow(AGGFNOID, call->aggfnoid).form<FormData_pg_aggregate>()->aggsortop,
                   call->inputcollid};
  if (call->aggkind == AGGKIND_ORDERED_SET) return orderedSet(call, how);
  if (OidIsValid(how.order)) return how;
  const auto kind = arithmetic(call, how.name);
  return kind ? std::optional(Accumulation{*kind, how.name}) : std::nullopt;
}

Handle Expressions::countRows() { return {makeAggregate(F_COUNT_, INT8OID, nullptr)}; }

Handle Expressions::count(Handle value) { return {makeAggregate(F_COUNT_ANY, INT8OID, value.handle)}; }

Handle Expressions::anyOf(Handle value) {
  return {makeAggregate(pg::extensionFunction("any_of"), query::typeOf(value.handle), value.handle)};
}

Handle Expressions::sum(Handle integer) {
  return {
      makeCall(F_INT8_NUMERIC, INT8OID, pg::listOf(makeAggregate(F_SUM_INT8, NUMERICOID, integer.handle)))};
}

std::optional<algebra::Accumulable> Expressions::asAccumulable(Handle expr) {
  const auto accumulation = accumulationOf(expr);
  if (!accumulation) return std::nullopt;
  const auto* call = pg::as<Aggref>(expr.handle);
  using Kind = algebra::Accumulable::Kind;
  algebra::Accumulable result{.is_count = accumulation->kind == TotalKind::Count};
  for (const auto* argument : pg::each<TargetEntry>(call->args)) {
    if (!argument->resjunk) result.arguments.push_back({argument->expr});
  }
  if (call->aggdistinct != NIL && accumulation->kind != TotalKind::Extreme)
    result.distinct = keyOf(pg::as<SortGroupClause>(linitial(call->aggdistinct)), 0);
  if (accumulation->kind == TotalKind::AnyValue) result.kind = Kind::AnyValue;
  if (accumulation->kind == TotalKind::Mode) {
    result.kind = Kind::Mode;
    result.order = keyOf(pg::as<SortGroupClause>(linitial(call->aggorder)), 0);
  } else if (OidIsValid(accumulation->order)) {
    result.kind = accumulation->kind == TotalKind::Extreme ? Kind::Extreme : Kind::Percentile;
    result.order = groupingKey(newColumn(result.arguments.front()));
    result.descending = result.order.order != accumulation->order;
  }
  if (call->aggfilter != nullptr) {
    if (result.arguments.empty()) result.arguments = {boolean(true)};
    for (Handle& value : result.arguments)
      value = choose({call->aggfilter}, value, nullLike(newColumn(value)));
  }
  return result;
}

Handle Expressions::callOver(Handle expr, const algebra::Columns& arguments) {
  if (pg::as<Aggref>(expr.handle)->aggstar) return count(reference(arguments.front()));
  Aggref* call = pg::copy(pg::as<Aggref>(expr.handle));
  call->aggfilter = nullptr;
  call->aggdistinct = NIL;
  if (call->aggkind == AGGKIND_NORMAL) call->aggorder = NIL;
  call->args = pg::call(list_truncate, call->args, static_cast<int>(arguments.size()));
  for (auto* argument : pg::each<TargetEntry>(call->args))
    argument->expr = pg::as<Expr>(reference(arguments.at(argument->resno - 1)).handle);
  return {call};
}

std::optional<Handle> Expressions::overNoRows(Handle call) {
  if (const auto accumulation = accumulationOf(call)) {
    const bool counts = accumulation->kind == TotalKind::Count || accumulation->name == "regr_count";
    return counts ? integer(0) : nullLike(newColumn(call));
  }
  const bool reads_the_group = pg::contains(call.handle, [&](Node* node, int /*depth*/) {
    return IsA(node, Aggref) && !columnsOf({pg::as<Aggref>(node)->aggdirectargs}).empty();
  });
  if (reads_the_group) return std::nullopt;
  Query* empty = makeSelect();
  empty->hasAggs = empty->hasSubLinks = true;
  empty->jointree->quals = nodeOf(boolean(false));
  addOutput(empty, replaceColumns(call.handle, [&](ColumnId column) { return nodeOf(nullLike(column)); }));
  return Handle{makeSubLink(EXPR_SUBLINK, empty)};
}

}  // namespace kept::query

KEPT_FUNCTION(kept_first_argument) { return PG_GETARG_DATUM(0); }

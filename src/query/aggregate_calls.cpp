#include "query/aggregate_calls.hpp"

#include <string_view>

#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_aggregate.h"
}

namespace kept::query {
namespace {

using Handle = algebra::Expr;
using TotalKind = Accumulation::Kind;

// Floats are left out: their sums depend on the order of addition, so a running total would drift.
std::optional<Accumulation> arithmetic(std::string_view name, Oid argument) {
  if (argument != INT2OID && argument != INT4OID && argument != INT8OID && argument != NUMERICOID) return {};
  if (name == "sum") return Accumulation{TotalKind::Sum};
  if (name == "avg") return Accumulation{TotalKind::Average};
  if (!name.starts_with("var") && !name.starts_with("stddev")) return {};
  return Accumulation{TotalKind::Variance, !name.ends_with("_pop"), name.starts_with("stddev")};
}

}  // namespace

std::optional<Accumulation> accumulationOf(Handle expr) {
  if (!IsA(nodeOf(expr), Aggref)) return std::nullopt;
  const auto* call = pg::as<Aggref>(expr.handle);
  if (call->aggfnoid == F_COUNT_ || call->aggfnoid == F_COUNT_ANY) return Accumulation{TotalKind::Count};
  if (call->aggkind != AGGKIND_NORMAL || list_length(call->aggargtypes) != 1) return std::nullopt;
  if (!pg::isBuiltIn(call->aggfnoid)) {
    return call->aggfnoid == pg::extensionFunction("any_of")
               ? std::optional(Accumulation{TotalKind::AnyValue})
               : std::nullopt;
  }
  const Oid order = pg::CachedRow(AGGFNOID, call->aggfnoid).form<FormData_pg_aggregate>()->aggsortop;
  if (OidIsValid(order))
    return Accumulation{.kind = TotalKind::Extreme, .order = order, .collation = call->inputcollid};
  return arithmetic(pg::call(get_func_name, call->aggfnoid), linitial_oid(call->aggargtypes));
}

bool Expressions::isExtreme(algebra::Expr call) const {
  const auto accumulation = accumulationOf(call);
  return accumulation && accumulation->kind == Accumulation::Kind::Extreme;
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
  algebra::Accumulable result;
  if (!call->aggstar) result.argument = {pg::as<TargetEntry>(linitial(call->args))->expr};
  if (call->aggdistinct != NIL && accumulation->kind != TotalKind::Extreme)
    result.distinct = keyOf(pg::as<SortGroupClause>(linitial(call->aggdistinct)), 0);
  if (call->aggfilter != nullptr) {
    const Handle value = result.argument ? result.argument : boolean(true);
    result.argument = choose({call->aggfilter}, value, nullLike(newColumn(value)));
  }
  return result;
}

Handle Expressions::callOver(Handle expr, ColumnId argument) {
  const auto* call = pg::as<Aggref>(expr.handle);
  auto* plain = pg::as<Aggref>(
      makeAggregate(call->aggstar ? F_COUNT_ANY : call->aggfnoid, call->aggtype, reference(argument).handle));
  plain->inputcollid = call->inputcollid;
  plain->aggcollid = call->aggcollid;
  return {plain};
}

std::optional<Handle> Expressions::overNoRows(Handle call) {
  if (const auto accumulation = accumulationOf(call)) {
    return accumulation->kind == TotalKind::Count ? integer(0) : nullLike(newColumn(call));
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

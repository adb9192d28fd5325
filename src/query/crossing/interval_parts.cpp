#include "query/crossing/interval_parts.hpp"

#include "pg/names.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"
#include "query/time/clock.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

Node* partOf(const char* function, const void* interval) {
  return makeCall(pg::extensionFunction(function), INTERVALOID, pg::listOf(interval));
}

// An infinite one has all of its fields at their limits.
bool isFinite(Datum interval) {
  return DatumGetIntervalP(interval)->month == 0 ||
         DatumGetBool(pg::call(DirectFunctionCall1Coll, interval_finite, InvalidOid, interval));
}

// As `seconds * interval '1 second'` is.
bool isAlwaysOfTime(const Node* interval) {
  if (const Const* value = constantOf(interval))
    return DatumGetIntervalP(value->constvalue)->month == 0 && DatumGetIntervalP(value->constvalue)->day == 0;
  const auto [function, arguments] = callIn(interval);
  if (function == F_INTERVAL_MUL || function == F_MUL_D_INTERVAL)
    return isAlwaysOfTime(pg::as<Node>(list_nth(arguments, function == F_INTERVAL_MUL ? 0 : 1)));
  constexpr int kHours = 4;
  const auto may_be_days = [](const Node* argument) {
    return !IsA(argument, NamedArgExpr) || pg::as<NamedArgExpr>(argument)->argnumber < kHours;
  };
  return function == F_MAKE_INTERVAL && !pg::each<Node>(arguments).any(may_be_days);
}

}  // namespace

int signOfInterval(Oid function) {
  switch (function) {
    case F_TIMESTAMPTZ_PL_INTERVAL:
    case F_TIMESTAMP_PL_INTERVAL:
    case F_DATE_PL_INTERVAL:
      return 1;
    case F_TIMESTAMPTZ_MI_INTERVAL:
    case F_TIMESTAMP_MI_INTERVAL:
    case F_DATE_MI_INTERVAL:
      return -1;
    default:
      return 0;
  }
}

std::optional<DayCount> asDayCount(const Node* interval) {
  const auto [function, arguments] = callIn(interval);
  if ((function != F_INTERVAL_MUL && function != F_MUL_D_INTERVAL) || isAlwaysOfTime(interval))
    return std::nullopt;
  const int at = function == F_INTERVAL_MUL ? 0 : 1;
  const Const* unit = constantOf(pg::as<Node>(list_nth(arguments, at)));
  const auto [cast, counts] = callIn(pg::as<Node>(list_nth(arguments, 1 - at)));
  if (unit == nullptr || (cast != F_FLOAT8_INT2 && cast != F_FLOAT8_INT4 && cast != F_FLOAT8_INT8))
    return std::nullopt;
  return DayCount{pg::as<Node>(linitial(counts)), unit};
}

bool lacksDays(const Node* interval) {
  return callIn(interval).first == pg::extensionFunction("without_days");
}

// PostgreSQL adds the parts in this order too.
algebra::Expr Expressions::withDaysApart(algebra::Expr predicate,
                                         FunctionRef<algebra::Expr(algebra::Expr)> replace) {
  return {pg::rewrite(predicate.handle, [&](Node* node, int /*depth*/) -> Node* {
    // What these compute may fail where it is not reached.
    if (IsA(node, CaseExpr) || IsA(node, CoalesceExpr) || IsA(node, BoolExpr) || IsA(node, SubLink))
      return node;
    const auto [function, arguments] = callIn(node);
    const int sign = signOfInterval(function);
    if (sign == 0 || !readsClockParameter(linitial(arguments))) return nullptr;
    const auto* interval = pg::as<Node>(lsecond(arguments));
    const bool is_of_row = !readsClockParameter(interval) && !columnsOf({interval}).empty();
    // A count has about as many values as its days do, and is much quicker to compute.
    if (const auto counted = is_of_row ? asDayCount(interval) : std::nullopt) {
      const algebra::Expr column = replace({counted->count});
      return pg::rewrite(
          node, [&](Node* part, int /*depth*/) { return part == counted->count ? nodeOf(column) : nullptr; });
    }
    const algebra::Expr days = is_of_row ? replace({partOf("only_days", interval)}) : algebra::Expr();
    if (!days) return nullptr;
    const Oid type = query::typeOf(node);
    const Node* rest = partOf("without_days", interval);
    if (isAlwaysOfTime(interval)) return makeCall(function, type, pg::listOf(linitial(arguments), rest));
    const Node* sum = makeCall(function, type, pg::listOf(linitial(arguments), days.handle));
    const Oid adds = type == TIMESTAMPTZOID ? function
                     : sign > 0             ? F_TIMESTAMP_PL_INTERVAL
                                            : F_TIMESTAMP_MI_INTERVAL;
    return makeCall(adds, type, pg::listOf(sum, rest));
  })};
}

}  // namespace kept::query

KEPT_FUNCTION(kept_only_days) {
  auto* part = kept::pg::allocate<Interval>();
  *part = *PG_GETARG_INTERVAL_P(0);
  if (kept::query::isFinite(PG_GETARG_DATUM(0))) part->time = 0;
  PG_RETURN_INTERVAL_P(part);
}

// An infinite one is both of its parts.
KEPT_FUNCTION(kept_without_days) {
  const Interval* whole = PG_GETARG_INTERVAL_P(0);
  if ((whole->month == 0 && whole->day == 0) || !kept::query::isFinite(PG_GETARG_DATUM(0)))
    return PG_GETARG_DATUM(0);
  auto* part = kept::pg::allocate<Interval>();
  part->time = whole->time;
  PG_RETURN_INTERVAL_P(part);
}

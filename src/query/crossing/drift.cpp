// How a position that is computed from the time follows it, whatever the columns that it reads.
#include <cmath>

#include "pg/names.hpp"
#include "query/crossing/interval_parts.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/time/clock.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/datetime.h"
}

namespace kept::query {
namespace {

// The position lies between `low` and `high` above `rate` times that of the time. If it reads the previous
// time too, that holds for some time between the two.
struct Drift {
  double rate = 0;
  double low = 0;
  double high = 0;
};
using Known = std::optional<Drift>;

constexpr double kDayLength = USECS_PER_DAY;
constexpr double kLatestTime = 1e19;
// More than any two zones differ: an offset is accepted if it is under a week.
constexpr double kZones = 15 * kDayLength;

Known widened(Known drift, double margin) {
  return drift ? Known({drift->rate, drift->low - margin, drift->high + margin}) : std::nullopt;
}

Known scaled(Known drift, Known factor) {
  if (!drift || !factor || factor->rate != 0 || factor->low != factor->high) return std::nullopt;
  const auto [low, high] = std::minmax({drift->low * factor->low, drift->high * factor->low});
  return Drift{drift->rate * factor->low, low, high};
}

Known scaled(Known drift, double factor) { return scaled(drift, Drift{0, factor, factor}); }

Known added(Known left, Known right) {
  if (!left || !right || left->rate * right->rate < 0) return std::nullopt;
  return Drift{left->rate + right->rate, left->low + right->low, left->high + right->high};
}

Known eitherOf(Known left, Known right) {
  if (!left || !right || left->rate != right->rate) return std::nullopt;
  return Drift{left->rate, std::min(left->low, right->low), std::max(left->high, right->high)};
}

double largestOf(const Drift& drift) {
  return std::abs(drift.rate) * kLatestTime + std::max(std::abs(drift.low), std::abs(drift.high));
}

// By how much adding the interval moves a time. Its position counts 30 days for a month.
Known shiftBy(const Node* interval) {
  const Const* value = constantOf(interval);
  if (value == nullptr) return std::nullopt;
  const Interval* span = DatumGetIntervalP(value->constvalue);
  const double length = positionOf(value->constvalue, INTERVALOID);
  const bool in_zone = span->month != 0 || span->day != 0;
  return widened(Drift{0, length, length},
                 in_zone ? kZones + (2.0 * std::abs(1.0 * span->month) + 3) * kDayLength : 0);
}

Known truncationTo(const Node* unit) {
  const auto code = timeUnitOf(unit);
  if (!code || code == DTK_DECADE || code == DTK_CENTURY || code == DTK_MILLENNIUM) return std::nullopt;
  const int days = code == DTK_YEAR || code == DTK_QUARTER ? 366 : code == DTK_MONTH ? 31 : 7;
  return widened(Drift{0, -days * kDayLength, 0}, kZones);
}

Known rangeOf(const Node* node) {
  pg::checkStackDepth();
  if (isClockParameter(node)) return Drift{1};
  if (const Const* value = constantOf(node); value != nullptr && hasPositions(value->consttype))
    return scaled(Drift{0, 1, 1}, positionOf(value->constvalue, pg::call(getBaseType, value->consttype)));
  const auto [function, arguments] = callIn(node);
  const auto argument = [list = arguments](int position) { return pg::as<Node>(list_nth(list, position)); };
  const auto of = [&](int position) { return rangeOf(argument(position)); };
  if (const int sign = signOfInterval(function)) return added(of(0), scaled(shiftBy(argument(1)), sign));
  switch (function) {
    case F_FLOAT8PL:
      return added(of(0), of(1));
    case F_FLOAT8MI:
      return added(of(0), scaled(of(1), -1));
    case F_FLOAT8MUL:
      return scaled(of(0), of(1));
    case F_FLOAT8SMALLER:
    case F_FLOAT8LARGER:
      return eitherOf(of(0), of(1));
    case F_FLOAT8ABS: {
      const Known inner = of(0);
      return inner ? Known({0, 0, largestOf(*inner)}) : std::nullopt;
    }
    case F_DATE_PLI:
    case F_DATE_MII:
      return added(of(0), scaled(of(1), function == F_DATE_PLI ? kDayLength : -kDayLength));
    case F_DATE_TIMESTAMPTZ:
    case F_DATE_TIMESTAMP:
    case F_TIMESTAMP_TIMESTAMPTZ:
    case F_TIMESTAMP_DATE:
    case F_TIMESTAMPTZ_TIMESTAMP:
    case F_TIMESTAMPTZ_DATE:
      return widened(of(0), kZones);
    case F_TIMEZONE_TEXT_TIMESTAMPTZ:
    case F_TIMEZONE_TEXT_TIMESTAMP:
      return widened(of(1), kZones);
    case F_DATE_TRUNC_TEXT_TIMESTAMP:
    case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
    case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
      return added(of(1), truncationTo(argument(0)));
    default:
      return function == pg::extensionFunction("sort_position") ? of(0) : std::nullopt;
  }
}

}  // namespace

// A minute more covers all rounding, unless the constants are far larger than any time.
std::optional<algebra::Linear> Expressions::horizonOf(const algebra::Search& search) {
  const bool from_below = search.kind == algebra::Search::Kind::AtLeast;
  if (!search.indexable || (!from_below && search.kind != algebra::Search::Kind::AtMost)) return std::nullopt;
  const Known drift = readsClockParameter(search.other.handle) ? rangeOf(nodeOf(search.other)) : std::nullopt;
  if (!drift || (drift->rate > 0) != from_below ||
      !(largestOf(*drift) < 2 * std::abs(drift->rate) * kLatestTime))
    return std::nullopt;
  return algebra::Linear{drift->rate, (from_below ? drift->low : drift->high) - drift->rate * kMinute};
}

// `at > now() - days * interval '1 day'` needs `at` plus the most that those days can be to come after the
// time.
std::optional<algebra::Cutoff> Expressions::cutoffOfOwnDays(algebra::Expr condition) {
  auto sides = asComparison(condition);
  if (!sides) return std::nullopt;
  const char direction = *pg::call(get_opname, pg::as<OpExpr>(condition.handle)->opno);
  if (direction == '<') std::swap(sides->left, sides->right);
  const auto [function, arguments] = callIn(nodeOf(sides->right));
  const int sign = signOfInterval(function);
  if (sign == 0 || deniedEquality(condition) || !asColumn(sides->left)) return std::nullopt;
  const auto days = asDayCount(pg::as<Node>(lsecond(arguments)));
  const Known time = widened(rangeOf(pg::as<Node>(linitial(arguments))), 2 * kZones + 3 * kDayLength);
  if (!days || !asColumn({days->count}) || !time || time->rate != 1) return std::nullopt;

  const double length = -sign * positionOf(days->unit->constvalue, INTERVALOID);
  const double margin = 2 * kDayLength * std::abs(1.0 * DatumGetIntervalP(days->unit->constvalue)->month);
  const auto times = [&](double each) {
    return makeFloatCall(F_FLOAT8MUL, makeCast(days->count, FLOAT8OID), makeFloatConstant(each));
  };
  const Node* most = makeFloatCall(F_FLOAT8LARGER, times(length + margin), times(length - margin));
  return algebra::Cutoff{{makeFloatCall(F_FLOAT8PL, makePosition(sides->left.handle), most)}, {1, time->low}};
}

}  // namespace kept::query

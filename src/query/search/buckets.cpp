// The rows of `date_trunc('day', at) = day` have `at` within a day of that day's start. A change of the
// zone's offset can put a row beyond either end, so near one the range is wider by that much.
#include <algorithm>
#include <cmath>

#include "pg/names.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "pgtime.h"
#include "utils/date.h"
#include "utils/datetime.h"
}

namespace kept::query {
namespace {

constexpr Timestamp kLongestBucket = 366 * USECS_PER_DAY;

struct Bucket {
  Node* time;
  Timestamp length;  // at most
};

// Zero for a unit of which no bucket is looked up.
Timestamp lengthOfUnit(const Node* name) {
  constexpr std::pair<int, Timestamp> kUnits[] = {
      {DTK_SECOND, USECS_PER_SEC},       {DTK_MINUTE, USECS_PER_MINUTE}, {DTK_HOUR, USECS_PER_HOUR},
      {DTK_DAY, USECS_PER_DAY},          {DTK_WEEK, 7 * USECS_PER_DAY},  {DTK_MONTH, 31 * USECS_PER_DAY},
      {DTK_QUARTER, 92 * USECS_PER_DAY}, {DTK_YEAR, kLongestBucket}};
  const auto unit = constantOf(name) != nullptr ? timeUnitOf(name) : std::nullopt;
  const auto* found = std::ranges::find_if(kUnits, [&](const auto& known) { return known.first == unit; });
  return found != std::end(kUnits) ? found->second : 0;
}

// Such a value is null exactly if its time is.
std::optional<Bucket> bucketIn(algebra::Expr value) {
  const auto [function, arguments] = callIn(nodeOf(value));
  const auto argument = [list = arguments](int position) { return pg::as<Node>(list_nth(list, position)); };
  switch (function) {
    case F_DATE_TIMESTAMP:
    case F_DATE_TIMESTAMPTZ:
      return Bucket{withoutRelabels(argument(0)), USECS_PER_DAY};
    case F_DATE_TRUNC_TEXT_TIMESTAMP:
    case F_DATE_TRUNC_TEXT_TIMESTAMPTZ: {
      const Bucket bucket{withoutRelabels(argument(1)), lengthOfUnit(argument(0))};
      return bucket.length > 0 ? std::optional(bucket) : std::nullopt;
    }
    case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
    case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ: {
      const Const* stride = constantOf(argument(0));
      const double length = stride != nullptr ? positionOf(stride->constvalue, INTERVALOID) : 0;
      if (length <= 0 || length > kLongestBucket || constantOf(argument(2)) == nullptr) return std::nullopt;
      return Bucket{withoutRelabels(argument(1)), static_cast<Timestamp>(length)};
    }
    default:
      return std::nullopt;
  }
}

// A date beyond all times has no rows, so any other will do that does not fail the cast.
Node* makeStart(algebra::Expr value, Oid type) {
  if (baseTypeOf(value.handle) != DATEOID) return makeCast(value.handle, type);
  const auto date = [](DateADT days) {
    return pg::call(makeConst, DATEOID, -1, InvalidOid, sizeof(DateADT), DateADTGetDatum(days), false, true);
  };
  const Node* day = makeCast(value.handle, DATEOID);
  const Node* is_beyond = makeTest(">=", day, date(TIMESTAMP_END_JULIAN - POSTGRES_EPOCH_JDATE));
  return makeCast(makeCase(is_beyond, date(DATEVAL_NOEND), day), type);
}

// The function takes a time with no zone too, as both types are stored alike.
Node* makeBound(const char* op, const Bucket& bucket, algebra::Expr start) {
  const Oid type = baseTypeOf(bucket.time);
  const Node* length = makeFloatConstant(static_cast<double>(bucket.length));
  const Node* upper = pg::call(makeBoolConst, *op == '>', false);
  return makeTest(op,
                  makeCall(pg::extensionFunction("bucket_bound"), type,
                           pg::listOf(makeStart(start, type), length, upper)),
                  bucket.time);
}

// The sum of the changes of the session's zone near those times. No offset is a week or more.
Timestamp offsetChanges(Timestamp first, Timestamp last) {
  constexpr pg_time_t kNear = pg_time_t{15} * SECS_PER_DAY;
  Timestamp sum = 0;
  for (pg_time_t time = timestamptz_to_time_t(first) - kNear;; ++time) {
    long before = 0;
    long after = 0;
    int is_summer = 0;
    const pg_time_t from = time;
    const int found =
        pg_next_dst_boundary(&from, &before, &is_summer, &time, &after, &is_summer, session_timezone);
    if (found < 0) return kNear * USECS_PER_SEC;
    if (found == 0 || time > timestamptz_to_time_t(last) + kNear) return sum;
    sum += std::abs(after - before) * USECS_PER_SEC;
  }
}

}  // namespace

std::optional<algebra::Search> Expressions::rangeOfBucket(const algebra::Search& equality) {
  const auto bucket = bucketIn(equality.operand);
  if (!bucket || !equality.indexable || !OidIsValid(equality.op)) return std::nullopt;
  const Oid op = pg::as<OpExpr>(makeBound("<=", *bucket, equality.value))->opno;
  return algebra::Search{.kind = algebra::Search::Kind::AtMost, .operand = {bucket->time}, .op = op};
}

// A search with no operator is for a null, or for a value that may be one.
algebra::Expr Expressions::indexCondition(const algebra::Search& equality) {
  const auto bucket = equality.indexable ? bucketIn(equality.operand) : std::nullopt;
  if (!OidIsValid(equality.op)) {
    const algebra::Expr indexed = bucket ? algebra::Expr{bucket->time} : equality.operand;
    return {makeOr(pg::listOf(negate(isNull(equality.value)).handle, isNull(indexed).handle))};
  }
  if (bucket)
    return {makeAnd(
        pg::listOf(makeBound("<=", *bucket, equality.value), makeBound(">=", *bucket, equality.value)))};
  return {makeTestBy(equality.op, equality.collation, equality.operand.handle, equality.value.handle)};
}

}  // namespace kept::query

KEPT_FUNCTION(kept_bucket_bound) {
  using kept::query::kLongestBucket;
  const Timestamp start = PG_GETARG_TIMESTAMP(0);
  if (TIMESTAMP_NOT_FINITE(start)) PG_RETURN_TIMESTAMP(start);
  const auto length = static_cast<Timestamp>(std::fmin(std::abs(PG_GETARG_FLOAT8(1)), kLongestBucket));
  const Timestamp end = std::min(start, END_TIMESTAMP - length) + length;
  // A shorter bucket keeps the offset of its time.
  const Timestamp margin = length >= USECS_PER_DAY ? kept::query::offsetChanges(start, end) : 0;
  const bool upper = PG_GETARG_BOOL(2);
  PG_RETURN_TIMESTAMP(upper ? (end < END_TIMESTAMP - margin ? end + margin : DT_NOEND)
                            : std::max<Timestamp>(start - margin, MIN_TIMESTAMP));
}

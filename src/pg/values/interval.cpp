#include "pg/values/interval.hpp"

#include "pg/postgres.hpp"

namespace kept::pg {

double microsecondsIn(Datum interval) {
  const Interval* parts = DatumGetIntervalP(interval);
  const double days = static_cast<double>(parts->month) * DAYS_PER_MONTH + parts->day;
  return days * USECS_PER_DAY + static_cast<double>(parts->time);
}

std::int64_t timeoutOf(Datum interval) {
  constexpr double kLongest = 366.0 * USECS_PER_DAY;
  const double length = microsecondsIn(interval);
  if (length < 0) raise({ERRCODE_INVALID_PARAMETER_VALUE, "the timeout must not be negative"});
  return static_cast<std::int64_t>(std::min(length, kLongest));
}

}  // namespace kept::pg

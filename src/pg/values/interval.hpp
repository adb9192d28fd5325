// Intervals as lengths of time.
#pragma once

#include "pg/fwd.hpp"

namespace kept::pg {

// A month counts as 30 days.
double microsecondsIn(Datum interval);

// In microseconds. Raises for a negative one.
std::int64_t timeoutOf(Datum interval);

}  // namespace kept::pg

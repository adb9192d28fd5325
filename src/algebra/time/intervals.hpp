// In `at > now() - ttl`, each value of `ttl` has a bound of its own, and each second would look them all up.
// Only its months and days need that, as their length depends on the time. The rest can go with the row.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

// A pass. Where a row's own interval is added to the time, it makes a column of the months and days.
PlanPtr splitIntervals(const PlanPtr& plan, Scalars& scalars);

}  // namespace kept::algebra

// The time passes most rows for good, and no rule seeks those again. So an index can leave them out.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

// The bound that keeps the rows of both, if there is one.
std::optional<Linear> furtherOf(std::optional<Linear> first, std::optional<Linear> second);

// The leaves, as `leafOf` has them, whose rows beyond a cutoff cannot pass a filter above.
std::unordered_map<const Plan*, Cutoff> cutoffsOf(const PlanPtr& root, Scalars& scalars);

PlanPtr makeHorizon(Scalars& scalars);
PlanPtr withinCutoff(const PlanPtr& rows, const Cutoff& cutoff, const PlanPtr& horizon,
                     const Columns& columns, Scalars& scalars);

}  // namespace kept::algebra

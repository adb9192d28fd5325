// Joins that no hash can serve, in a query that reads its inputs whole.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

// One input of a join could be looked up in its Index, for each row of another.
struct PossibleLookup {
  PlanPtr driver;
  PlanPtr target;
  PlanPtr found;     // the target's rows that the Index gives for a row of the driver
  Columns read;      // of the driver, by any condition
  Exprs equalities;  // between the two, which the planner would join by
  bool has_other_inputs;
  Exprs too_long{};  // each holds of rows of the target that every lookup reads
};

// Makes those lookups that pay.
PlanPtr probeRangeJoins(const PlanPtr& query, Scalars& scalars,
                        FunctionRef<bool(const PossibleLookup&)> pays);

}  // namespace kept::algebra

// The passes that turn a translated plan into one in which every operator has a change rule.
// Each keeps the plan's rows and its output columns.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

using IsUnique = FunctionRef<bool(const PlanPtr&, const Columns&)>;

// All of the passes below, in their order.
PlanPtr prepareForMaintenance(const PlanPtr& plan, Scalars& scalars, IsUnique is_unique);

// INTERSECT, EXCEPT, full joins and OFFSET, in terms of other operators.
PlanPtr expandCompounds(const PlanPtr& plan, Scalars& scalars);
// Removes lateral joins.
PlanPtr decorrelate(const PlanPtr& plan, Scalars& scalars);
// Moves conditions towards the sources, and merges adjacent inner joins.
PlanPtr pushFilters(const PlanPtr& plan, Scalars& scalars);
// Gives each outer, semi and anti join the input that tells it which rows have a match.
PlanPtr addMatchers(const PlanPtr& plan, Scalars& scalars, IsUnique is_unique);
// Marks the aggregates that running totals can keep.
PlanPtr chooseAccumulators(const PlanPtr& plan, Scalars& scalars);
// Stores the inputs of joins that an index could not otherwise reach.
PlanPtr materializeJoinInputs(const PlanPtr& plan);

enum class Joins { KeepColumns, Narrow };
// Drops unused columns, so that a change to them vanishes as early as it can.
PlanPtr pruneColumns(const PlanPtr& plan, Scalars& scalars, Joins joins);

}  // namespace kept::algebra

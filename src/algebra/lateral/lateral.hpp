// The two ways to take the outer row out of a lateral subplan.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

// For each outer row, the subplan's rows are those of `plan` that pass the conditions, with the
// `definitions` computed from both rows. `plan` does not read the outer row.
struct Pulled {
  PlanPtr plan{};
  Exprs conditions{};
  Substitution definitions{};
};

// Lifts the correlated conditions to the top. Nothing if an operator is in their way.
std::optional<Pulled> pullUp(const PlanPtr& plan, const ColumnSet& outer, Scalars& scalars,
                             FreeColumns& free);

// Works for every subplan: evaluates it once for each distinct value of the outer columns it reads.
// `outer` gains the column that the conditions join on.
Pulled joinWithDomain(const PlanPtr& plan, PlanPtr& outer, Scalars& scalars, FreeColumns& free);

// An ungrouped aggregate has a row even where no input row matches. Given the same aggregate
// grouped by what `conditions` join on, gives each row of `outer` its results, in `columns`.
PlanPtr joinScalarAggregate(const PlanPtr& outer, const PlanPtr& grouped, const Exprs& conditions,
                            const Columns& columns, Scalars& scalars);

}  // namespace kept::algebra

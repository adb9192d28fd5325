// Leading a query through the indexes that its view keeps.
#pragma once

#include "algebra/search.hpp"

namespace kept::algebra {

// What serves a search, from worst to best. The planner is free to order what the user's indexes serve.
enum class Access { None, OwnExtents, Own, Native };

bool hasArgument(const Plan& query);
bool hasOwnIndex(const PlanPtr& query);
Access accessTo(const Plan& query, const Searches& searches, Scalars& scalars);

// At least those of the query's rows that the searches find. It reads the columns that they do.
PlanPtr lookUp(const PlanPtr& query, const Searches& searches, Scalars& scalars);
// Likewise for an OR among the conditions. Null if the planner can do that itself, or if nothing can.
PlanPtr lookUpArms(const PlanPtr& query, const Exprs& conditions, const ColumnSet& known, Scalars& scalars);

// Makes a rule's query look rows up in the Index nodes that are `worthwhile`, going out from its changes,
// and from the tables and states that `rows_of` estimates to be small.
PlanPtr useIndexes(const PlanPtr& query, Scalars& scalars, FunctionRef<bool(int state)> worthwhile,
                   FunctionRef<double(const PlanPtr&)> rows_of);

}  // namespace kept::algebra

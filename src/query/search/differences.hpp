// Bounds that are written as a difference, as in `b.at - a.at < '4 hours'` and `abs(a.x - b.x) < 5`.
#pragma once

#include "query/expressions.hpp"

namespace kept::query {

// Empty for any other condition.
algebra::Searches searchesOfDifference(algebra::Expr condition, const algebra::ColumnSet& own,
                                       Expressions& expressions);

}  // namespace kept::query

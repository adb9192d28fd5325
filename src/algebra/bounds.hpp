// The joins in which an aggregate's result bounds other rows. Their rules and their indexes must agree on
// which.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

// Whether the plan only filters and projects one row for each group of many.
bool summarizes(const Plan& plan);

// Whether a move of these columns changes the comparison only for the rows in a few ranges.
bool hasThresholds(Expr comparison, const Columns& bounds, Scalars& scalars);

// The columns of a join's input that one of its conditions compares with the other rows, and nothing else
// reads.
struct JoinBound {
  Columns bounds;  // in the input's order
  Expr comparison;
  Exprs others;  // the remaining conditions
};
// For an inner join's input, or else for the last.
std::optional<JoinBound> boundOf(const Plan& join, std::size_t input, Scalars& scalars);

// Whether a new result of that input's aggregates concerns every row that its group is joined to.
bool spreadsResults(const Plan& join, std::size_t input, Scalars& scalars);

}  // namespace kept::algebra

// The joins in which an aggregate's result bounds other rows. Their rules and their indexes must agree on
// which.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

// Whether the plan only filters and projects one row for each group of many.
bool summarizes(const Plan& plan);

// Those that the value reads other than through tests. `count > 1` has none, and so seldom changes.
ColumnSet columnsOutsideTests(Expr value, Scalars& scalars);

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

// Which of a join's other rows a new result of that input's aggregates concerns: those that it equals, those
// between it and the old one, or all of its group.
enum class ResultReads { Matches, Between, All };
ResultReads resultReadsOf(const Plan& join, std::size_t input, Scalars& scalars);

}  // namespace kept::algebra

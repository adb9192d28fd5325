// A *summary* is the one row that a join gives to all rows, or to each group of them.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

struct Summary {
  const Plan* origin = nullptr;  // the join's input, as it was
  PlanPtr rows{};
  Exprs links{};            // the equalities that find a row's own among `rows`
  bool padded = false;      // there may be none
  bool is_rebuilt = false;  // so that no join has `rows` as an input
  Substitution values{};    // the columns that it alone decides, in terms of `rows`

  [[nodiscard]] bool decidesAny(const ColumnSet& columns) const {
    return std::ranges::any_of(columns, [&](ColumnId column) { return values.contains(column); });
  }
};

ColumnSet decidedBy(const std::vector<Summary>& summaries);
Columns keysOf(const Summary& summary, Scalars& scalars);  // those of its rows that the links read

bool sidesMayFail(Expr value, Scalars& scalars);  // of a comparison, or else the value itself

struct SummaryValues {
  Summary summary;  // all of those that decide them, as one
  Exprs values;     // in terms of its rows
};
// None unless the summaries alone decide the values, and those can be computed once for each group.
std::optional<SummaryValues> valuesOf(Exprs values, const std::vector<Summary>& parts, Scalars& scalars);

}  // namespace kept::algebra

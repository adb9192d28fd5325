// In `x > (SELECT avg(y) ...)` a small change moves the bound from a to b. Joining −a and +b to the other
// inputs would yield most of their rows twice, only for those to cancel. So where the bound is compared
// and not otherwise used, just the rows between a and b are read.
#pragma once

#include "delta/batch.hpp"

namespace kept::delta {

struct MovedBound {
  // Nothing unless the change replaces the one value of these columns, which one of the conditions compares.
  static std::optional<MovedBound> of(Change& change, const Columns& columns, algebra::Exprs conditions,
                                      Batch& batch);

  // The joined rows for which the comparison differs between the two values, which are arguments 0 and 1.
  PlanPtr between(const algebra::Plans& inputs, Batch& batch) const;

  ColumnId column;
  algebra::Expr comparison;  // with the new value
  algebra::Exprs others;
  Changes values;  // the new and the old
};

}  // namespace kept::delta

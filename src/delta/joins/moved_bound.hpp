// In `x > (SELECT avg(y) ...)` a small change moves the bound from a to b. Joining −a and +b to the other
// inputs would yield most of their rows twice, only for those to cancel. So where the bound is compared
// and not otherwise used, just the rows between a and b are read. Each group may have a bound of its own.
#pragma once

#include "algebra/bounds.hpp"
#include "delta/batch.hpp"

namespace kept::delta {

struct MovedBound : algebra::JoinBound {
  // Nothing unless the change of this input of a join replaces rows by others that differ only in their
  // bound.
  static std::optional<MovedBound> of(const Plan& join, std::size_t input, const ChangePtr& change,
                                      Batch& batch);

  // The joined rows for which the comparison differs between the two values. `moves` are the first arguments.
  PlanPtr between(const algebra::Plans& inputs, Batch& batch) const;

  Columns columns;  // the input's
  // The new value and the old. For groups, one change of the new rows, each beside its old bound.
  Changes moves;
  ChangePtr rest;  // of the change, if there is any
};

// For kept.explain: what a join reads when an aggregate below it changes. Empty if that is nothing more.
std::string describeResults(const algebra::Plan& join, algebra::Scalars& scalars);

}  // namespace kept::delta

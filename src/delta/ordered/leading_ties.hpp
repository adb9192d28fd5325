// A limit with ties, over an input that is stored in order. Its rows are those up to each partition's cutoff.
#pragma once

#include "delta/batch.hpp"

namespace kept::delta {

// A tie of the last leading row in the row's partition. Null if the partition does not reach the limit.
HeldEntry cutoffOf(const algebra::TopK& op, OrderedState& input, Row row);
// The rows of that partition after the ties of one cutoff, and up to those of another. Null is an open end.
void readBetween(OrderedState& input, Row row, const HeldEntry& from, const HeldEntry& to, Sink sink);

// The operator's rule. It has the ordered input take the change.
ChangePtr changeWithTies(const Plan& plan, Change& input, Batch& batch);

}  // namespace kept::delta

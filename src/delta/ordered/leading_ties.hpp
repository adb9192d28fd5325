// A limit with ties, over an input that is stored in order. Its rows are those up to each partition's cutoff.
#pragma once

#include "delta/batch.hpp"

namespace kept::delta {

// The operator's rule. It has the ordered input take the change.
ChangePtr changeWithTies(const Plan& plan, Change& input, Batch& batch);

}  // namespace kept::delta

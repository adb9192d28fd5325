// A shortcut of the inner join.
#pragma once

#include "delta/batch.hpp"

namespace kept::delta {

// An inner join's term for one input's change, if that only moves a bound. Answers whether it does.
bool joinMovedBound(const Plan& plan, std::size_t input, Change& change, Batch& batch, Sink sink);

}  // namespace kept::delta

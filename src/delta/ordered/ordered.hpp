// Building an ordered copy, which the operator above it may do from rows that it reads anyway.
#pragma once

#include "delta/batch.hpp"

namespace kept::delta {

void rebuildOrder(const Plan& ordered, Producer rows, Batch& batch);
void rebuildOrder(const Plan& ordered, Batch& batch);  // from its input

}  // namespace kept::delta

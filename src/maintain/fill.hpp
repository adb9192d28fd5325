// A recompute by anyone but the view's worker: CREATE, REFRESH, or a rebuilder.
#pragma once

#include "maintain/lifecycle.hpp"
#include "maintain/progress.hpp"

namespace kept::maintain {

// Makes the rows equal to the query, and `progress` fit for the worker to go on from. The caller holds
// ExclusiveLock on the view, and saves the progress.
void fill(Oid view, const catalog::Declaration& declaration, Progress& progress, Refresh kind);

}  // namespace kept::maintain

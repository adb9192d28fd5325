// A scan of a partitioned view that reads only the pages of the targets that its filters may match.
#pragma once

namespace kept::planner {

inline bool skipping_enabled = true;

void installTargetScan();

}  // namespace kept::planner

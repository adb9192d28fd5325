// A scan of a partitioned view that reads only the pages of the targets that its filters may match.
#pragma once

namespace kept::planner {

void installTargetScan();

}  // namespace kept::planner

// A scan of a partitioned view that reads only the pages of the targets that its filters may match.
#pragma once

struct PlannerInfo;
struct RangeTblEntry;
struct RelOptInfo;

namespace kept::planner {

inline bool skipping_enabled = true;

void installTargetScan();
// For a relation of a plan, from C.
void offerTargetScan(PlannerInfo* root, RelOptInfo* relation, const RangeTblEntry* entry);

}  // namespace kept::planner

// pg_stats shows a column's common values to all who have SELECT on it, which is not enough to read a view
// that has kept.security_invoker.
#pragma once

struct PlannerInfo;
struct RangeTblEntry;

namespace kept::planner {

// Has a scan of pg_statistic leave such views out, as a policy would.
void hideStatistics(PlannerInfo* root, RangeTblEntry* entry, int index);

}  // namespace kept::planner

// kept.security_invoker: reading the view takes the rights that running its query would.
#pragma once

#include "pg/fwd.hpp"

struct PlannerInfo;
struct RangeTblEntry;

namespace kept::planner {

// Raises unless the current user could run the view's query and would see all of its sources' rows.
void requireSourceRights(Oid view);

// The same as a question, for catalog views that show what a view holds. True without the option.
bool hasSourceRights(Oid view);
// Targets and bounds are made of a view's values, so seeing them takes the right to read all of it.
bool maySeeValues(Oid view);

// pg_stats shows a column's common values to all who have SELECT on it, which is not enough to read a view
// that has kept.security_invoker.
// This has a scan of pg_statistic leave such views out, as a policy would.
void hideStatistics(PlannerInfo* root, RangeTblEntry* entry, int index);

}  // namespace kept::planner

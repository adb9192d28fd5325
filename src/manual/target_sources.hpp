// Plans a view's query as if some of its sources' partitions were empty.
#pragma once

#include <set>

#include "pg/fwd.hpp"

namespace kept::manual {

// The plan scans none of these tables and partitions. It may scan others that the query does not name,
// as the planner inlines SQL functions. Scribbles on the query.
PlannedStmt* planWithout(Query* query, const std::set<Oid>& left_out, bool parallel);

void installSourceRestriction();

}  // namespace kept::manual

// Plans a view's query as if some of its sources' partitions were empty.
#pragma once

#include <set>

#include "pg/fwd.hpp"

namespace kept::planner {

// The plan scans no table or partition but these. Scribbles on the query.
PlannedStmt* planOver(Query* query, const std::set<Oid>& relations, bool parallel);

void installSourceRestriction();

}  // namespace kept::planner

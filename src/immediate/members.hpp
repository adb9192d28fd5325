// Partitions and children that join, leave or lose all their rows. No trigger fires for those rows, so they
// are read and captured here. Where that cannot be done, the view is recomputed.
#pragma once

#include "catalog/tables/progress.hpp"
#include "immediate/session_view.hpp"

namespace kept::immediate {

// For an outdated view, while no write is under way or waits to be applied. Answers false, having done
// nothing, unless only its members have changed and their rows are known.
bool followTurnover(const SessionView& session_view, catalog::Progress& progress);

// For a view that is not outdated. A member is read when it leaves only if it still has the noted file.
void noteMembersFiles(const SessionView& session_view);

// From the trigger before TRUNCATE.
void followTruncate(Oid view, Oid table);

// Before DROP TABLE, with the locks of `lockAheadOf`: sets aside the rows of the members that will go.
void readAheadOfDrop(const Node* statement);

}  // namespace kept::immediate

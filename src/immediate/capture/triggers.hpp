// The triggers on an immediate view's sources. They are internal, so no dump has them, and they fire
// always, so replicated rows count. Each leaf has one for rows, and each table one for statements.
#pragma once

#include "catalog/tables/progress.hpp"
#include "pg/locks.hpp"

namespace kept::immediate {

// Makes the triggers those that the view's query needs, after waiting for the writers of each table that
// lacks them, and of each view that it did not read at `progress`. Answers whether there were any, as
// the sources may then have changed.
bool attach(Oid view, const catalog::Progress& progress);

// What `attach` will have to lock once the view is immediate with this query.
pg::Locks locksToAttach(Oid view, const Query* query);

// Holds up no writer of the sources.
void detach(Oid view);

// InvalidOid for a trigger that is not ours.
Oid viewOfTrigger(Oid trigger);

}  // namespace kept::immediate

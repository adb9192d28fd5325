// kept.refresh_every. A refresh task refreshes the views that are due, and has the pool start another when
// the next is. All that it knows is in the views' progress, so a restart loses nothing.
#pragma once

namespace kept::manual {

void callRefreshTask();  // if a view has a schedule. Needs a transaction.

}  // namespace kept::manual

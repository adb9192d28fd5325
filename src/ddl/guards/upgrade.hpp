// From version 17 on, pg_upgrade carries logical slots over, and refuses one with WAL that is not yet
// decoded. A worker cannot go on from a slot in another cluster anyway, so the server that pg_upgrade
// starts drops ours before it is asked about them.
#pragma once

namespace kept::ddl {

void installUpgradeHook();

}  // namespace kept::ddl

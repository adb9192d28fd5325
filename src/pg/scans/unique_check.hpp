// A btree's own check of a unique key looks at every version with that key that the transaction has removed.
#pragma once

#include "pg/fwd.hpp"

namespace kept::pg {

// Has the index check its keys by a scan, while scans pass over removed rows. Call it under a guard.
void checkUniqueKeysByScan(RelationData* index);

}  // namespace kept::pg

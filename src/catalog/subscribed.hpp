// Tables that a logical subscription writes.
#pragma once

#include "pg/fwd.hpp"

namespace kept::catalog {

// Whether one writes this table or a partitioned table above it.
bool isSubscribed(Oid table);

// Whether one finds the table's rows by a replica identity index, as it could not after FULL was set.
bool isSubscribedByIndex(Oid table);

}  // namespace kept::catalog

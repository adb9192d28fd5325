// Locks relations against their readers, without holding those up for long or failing them.
#pragma once

#include <vector>

#include "pg/fwd.hpp"

namespace kept::declare {

// Takes AccessExclusiveLock on each. lock_timeout limits the whole wait.
void shutOutReaders(std::vector<Oid> relations);

}  // namespace kept::declare

// Partitions and inheritance.
#pragma once

#include <set>
#include <vector>

#include "pg/fwd.hpp"

namespace kept::catalog {

// A table, and its partitions and children at every level. Those are locked in the given mode.
std::vector<Oid> familyOf(Oid table, int lock_mode);

// Adds nothing for InvalidOid.
void addWithAncestors(Oid relation, std::set<Oid>& relations);

}  // namespace kept::catalog

// Who reads a relation.
#pragma once

#include <vector>

#include "pg/fwd.hpp"

namespace kept::catalog {

// The materialized views that read any of these relations, directly or through views of either
// kind, each after those that it reads. Takes no lock on them.
std::vector<Oid> materializedReaders(const std::vector<Oid>& relations);

}  // namespace kept::catalog

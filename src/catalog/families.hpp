// Partitions and inheritance.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "pg/fwd.hpp"

namespace kept::catalog {

// A partition or child, at any level, that holds rows of a view's source.
struct Member {
  Oid source = 0;
  Oid leaf = 0;
  std::uint64_t mark = 0;  // its part of the view's signature; another after it has left and joined again
  std::uint64_t file = 0;  // the same for as long as only writes, which the feed shows, change its values

  bool operator==(const Member&) const = default;
};

// A table, and its partitions and children at every level. Those are locked in the given mode.
std::vector<Oid> familyOf(Oid table, int lock_mode);

// Adds nothing for InvalidOid.
void addWithAncestors(Oid relation, std::set<Oid>& relations);

}  // namespace kept::catalog

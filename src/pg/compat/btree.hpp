// What differs between server versions, for the position of a btree's scan.
#pragma once

#include "pg/postgres.hpp"

extern "C" {
#include "access/nbtree.h"
}

namespace kept::pg {

// Has a backward scan, which is at its page's last entry, go on as if that page were `leaf`, whose left
// link is `left`. Call it under a guard.
inline void goOnLeftOf(IndexScanDesc scan, BlockNumber leaf, [[maybe_unused]] BlockNumber left) {
  auto* btree = as<BTScanOpaqueData>(scan->opaque);
  if (btree->numKilled > 0) _bt_killitems(scan);
  scan->kill_prior_tuple = false;
#if PG_VERSION_NUM >= 180000
  btree->currPos.prevPage = left;
#else
  BTScanPosUnpinIfPinned(btree->currPos);
#endif
  btree->currPos.currPage = leaf;
}

}  // namespace kept::pg

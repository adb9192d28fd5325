// If a scan finds another row with the key, the btree's own check waits for its writer or raises the error.
// Otherwise the entry goes in unchecked and the scan is repeated, so that of two writers one sees the other.
//
// All of it is called from PostgreSQL's frames, so no local has a destructor.
#include "pg/scans/unique_check.hpp"

#include <array>

#include "pg/scans/btree_keys.hpp"
#include "pg/scans/removed_rows.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/nbtree.h"
#include "catalog/pg_am.h"
}

namespace kept::pg {
namespace {

// The scan gives the entries of all rows that are not gone, also those that its snapshot does not see.
bool hasOtherRow(Relation index, Relation heap, const Datum* values, ItemPointer row) {
  const int count = IndexRelationGetNumberOfKeyAttributes(index);
  std::array<ScanKeyData, INDEX_MAX_KEYS> keys;
  for (int i = 0; i < count; ++i) setBtreeKey(&keys[i], index, i, BTEqualStrategyNumber, values[i]);
  SnapshotData after_this_command = *GetActiveSnapshot();
  after_this_command.curcid = GetCurrentCommandId(true) + 1;
  IndexScanDesc scan = beginIndexScan(heap, index, &after_this_command, count);
  index_rescan(scan, keys.data(), count, nullptr, 0);
  ItemPointer other = index_getnext_tid(scan, ForwardScanDirection);
  if (other != nullptr && ItemPointerEquals(other, row))
    other = index_getnext_tid(scan, ForwardScanDirection);
  index_endscan(scan);
  return other != nullptr;
}

bool insertInBtree(Relation index, Datum* values, bool* nulls, ItemPointer row, Relation heap,
                   IndexUniqueCheck check, bool unchanged, IndexInfo* info) {
  if (!isPassingRemovedRows() || check != UNIQUE_CHECK_YES ||
      std::count(nulls, nulls + IndexRelationGetNumberOfKeyAttributes(index), true) > 0 ||
      hasOtherRow(index, heap, values, row))
    return btinsert(index, values, nulls, row, heap, check, unchanged, info);
  btinsert(index, values, nulls, row, heap, UNIQUE_CHECK_NO, unchanged, info);
  return !hasOtherRow(index, heap, values, row) ||
         btinsert(index, values, nulls, row, heap, UNIQUE_CHECK_EXISTING, false, info);
}

}  // namespace

void checkUniqueKeysByScan(RelationData* index) {
  if (!isPassingRemovedRows() || index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisunique)
    return;
  passRemovedRowsOf(index);
  index->rd_indam->aminsert = insertInBtree;
}

}  // namespace kept::pg

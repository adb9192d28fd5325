// PostgreSQL keeps the index entries of all versions of a row that a transaction writes until it ends. A loop
// of statements would step over them again and again.
#pragma once

#include "pg/postgres.hpp"

extern "C" {
#include "access/subtrans.h"
}

namespace kept::pg {

// Which of this transaction's subtransactions wrote the first version of a HOT chain, and removed its last.
struct OwnChain {
  TransactionId written_by = InvalidTransactionId;
  TransactionId removed_by =
      InvalidTransactionId;  // none if another transaction wrote a version, or one is left
};

inline OwnChain ownChainAt(Page page, OffsetNumber offset, int required_column) {
  OwnChain chain;
  while (offset <= PageGetMaxOffsetNumber(page) && ItemIdIsNormal(PageGetItemId(page, offset))) {
    auto* tuple = as<HeapTupleHeaderData>(PageGetItem(page, PageGetItemId(page, offset)));
    if ((tuple->t_infomask & HEAP_HASNULL) != 0 && att_isnull(required_column, tuple->t_bits)) break;
    const TransactionId writer = HeapTupleHeaderGetXmin(tuple);
    const TransactionId remover = HeapTupleHeaderGetRawXmax(tuple);
    if ((tuple->t_infomask & (HEAP_XMAX_INVALID | HEAP_XMAX_IS_MULTI | HEAP_XMAX_LOCK_ONLY)) != 0 ||
        !TransactionIdIsCurrentTransactionId(writer) || !TransactionIdIsCurrentTransactionId(remover) ||
        (TransactionIdIsValid(chain.removed_by) && chain.removed_by != writer))
      break;
    chain = {TransactionIdIsValid(chain.written_by) ? chain.written_by : writer, remover};
    if (!HeapTupleHeaderIsHotUpdated(tuple)) return chain;
    offset = ItemPointerGetOffsetNumber(&tuple->t_ctid);
  }
  return {};
}

// Whether no rollback can undo the removal and leave the writing: no open savepoint began between the two.
// A parent that removes what its child wrote has the lower id, and is passed over. The caller's
// subtransaction gets an id, from which the open ones are found.
inline bool isGoneForGood(OwnChain chain) {
  if (!TransactionIdIsValid(chain.removed_by) || TransactionIdFollows(chain.written_by, chain.removed_by))
    return false;
  TransactionId open = GetCurrentTransactionId();
  while (TransactionIdFollows(open, chain.removed_by)) open = SubTransGetParent(open);
  return !TransactionIdFollows(open, chain.written_by);
}

// Like index_getnext_slot, under a guard. It marks the entries that it passes as dead if they are gone for
// good, so it is only for a heap that no cursor reads under an older snapshot of this transaction. It spares
// a row that is null in `required_column`, which counts from 0.
inline bool nextRowMarkingDead(IndexScanDesc scan, ScanDirection direction, TupleTableSlot* slot,
                               int required_column) {
  while (const ItemPointerData* root = index_getnext_tid(scan, direction)) {
    const OffsetNumber offset = ItemPointerGetOffsetNumber(root);
    if (index_fetch_heap(scan, slot)) return true;
    if (!TransactionIdIsValid(GetTopTransactionIdIfAny())) continue;
    const Buffer buffer = as<IndexFetchHeapData>(scan->xs_heapfetch)->xs_cbuf;
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    const OwnChain chain = ownChainAt(BufferGetPage(buffer), offset, required_column);
    LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
    if (isGoneForGood(chain)) scan->kill_prior_tuple = true;
  }
  return false;
}

}  // namespace kept::pg

// Versions of a row that this transaction has both written and removed, and that no one else will ever see.
#pragma once

#include "pg/postgres.hpp"

extern "C" {
#include "access/subtrans.h"
}

namespace kept::pg {

// Which of this transaction's subtransactions wrote the first version of a HOT chain, and removed its last.
// Neither is valid if another transaction wrote a version, or one is left.
struct OwnChain {
  TransactionId written_by = InvalidTransactionId;
  TransactionId removed_by = InvalidTransactionId;
};

template <class Test>
OwnChain ownChainAt(Page page, OffsetNumber offset, Test counts) {
  OwnChain chain;
  while (offset <= PageGetMaxOffsetNumber(page) && ItemIdIsNormal(PageGetItemId(page, offset))) {
    auto* tuple = as<HeapTupleHeaderData>(PageGetItem(page, PageGetItemId(page, offset)));
    const TransactionId writer = HeapTupleHeaderGetXmin(tuple);
    const TransactionId remover = HeapTupleHeaderGetRawXmax(tuple);
    if (!counts(tuple) ||
        (tuple->t_infomask & (HEAP_XMAX_INVALID | HEAP_XMAX_IS_MULTI | HEAP_XMAX_LOCK_ONLY)) != 0 ||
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

}  // namespace kept::pg

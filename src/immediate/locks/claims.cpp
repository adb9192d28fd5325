// A group may have no row to lock yet, and the lock table has no room for a million of them. So a claim
// is either a lock on the group's hash, or a row of the state that has this hash and was written by a
// transaction in progress. A claimant takes the lock, and then looks for such rows.
//
// A transaction keeps its first few locks. For further groups it leaves a trace and lets the lock go:
// a row that it inserts and deletes again, which no query ever sees. A committed trace lasts as long as
// any older snapshot, and so also tells REPEATABLE READ that the group has changed.
#include "immediate/locks/claims.hpp"

#include "pg/handles.hpp"
#include "pg/postgres.hpp"
#include "store/state/state_relation.hpp"

extern "C" {
#include "storage/procarray.h"
}

namespace kept::immediate {
namespace {

int locks_kept = 0;

struct Writers {
  bool self = false;
  TransactionId running = InvalidTransactionId;

  void note(TransactionId xid) {
    if (!TransactionIdIsNormal(xid)) return;
    if (TransactionIdIsCurrentTransactionId(xid)) {
      self = true;
    } else if (pg::call(TransactionIdIsInProgress, xid)) {
      running = xid;
    } else if (IsolationUsesXactSnapshot() && pg::guard([&] {
                 return XidInMVCCSnapshot(xid, GetTransactionSnapshot()) && TransactionIdDidCommit(xid);
               })) {
      raiseConflict();
    }
  }

  // No one locks a row of a materialized view, so its xmax is a plain transaction's.
  void note(TupleTableSlot* slot) {
    const auto* stored = pg::as<BufferHeapTupleTableSlot>(slot);
    HeapTupleHeader header = stored->base.tuple->t_data;
    pg::call(LockBuffer, stored->buffer, BUFFER_LOCK_SHARE);
    const TransactionId inserter = HeapTupleHeaderGetXmin(header);
    const TransactionId deleter = (header->t_infomask & HEAP_XMAX_INVALID) != 0
                                      ? InvalidTransactionId
                                      : HeapTupleHeaderGetRawXmax(header);
    pg::call(LockBuffer, stored->buffer, BUFFER_LOCK_UNLOCK);
    note(inserter);
    note(deleter);
  }
};

class Claimant {
 public:
  Claimant(Oid state, Oid hash_index) : state_(state, RowExclusiveLock), index_(hash_index, AccessShareLock) {
    pg::guard([&] {
      InitNonVacuumableSnapshot(versions_, GlobalVisTestFor(state_.get()));
      slot_ = table_slot_create(state_.get(), nullptr);
      scan_ = pg::beginIndexScan(state_.get(), index_.get(), &versions_, 1);
    });
  }

  void claim(std::int64_t hash, Trace trace) {
    LOCKTAG tag;
    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationGetRelid(state_.get()), static_cast<std::uint32_t>(hash),
                       static_cast<std::uint16_t>(static_cast<std::uint64_t>(hash) >> 32U));
    Writers writers;
    for (;;) {
      if (pg::call(LockAcquire, &tag, ExclusiveLock, false, false) != LOCKACQUIRE_OK) return;
      writers = writersOf(hash);
      if (!TransactionIdIsValid(writers.running)) break;
      pg::call(LockRelease, &tag, ExclusiveLock, false);  // that transaction may come back for it
      pg::call(XactLockTableWait, writers.running, nullptr, nullptr, XLTW_None);
    }
    const bool keeps = !writers.self && locks_kept < max_locks_per_xact / 2;
    locks_kept += keeps ? 1 : 0;
    if (!writers.self && (!keeps || trace == Trace::Needed)) leaveTrace(hash);
    if (!keeps) pg::call(LockRelease, &tag, ExclusiveLock, false);
  }

  void finish() {
    pg::guard([&] {
      index_endscan(scan_);
      ExecDropSingleTupleTableSlot(slot_);
      if (!traces_.empty()) CommandCounterIncrement();
    });
    for (ItemPointerData& trace : traces_) {
      pg::checkForInterrupts();
      pg::call(simple_heap_delete, state_.get(), &trace);
    }
    if (!traces_.empty()) pg::call(CommandCounterIncrement);
  }

 private:
  Writers writersOf(std::int64_t hash) {
    ScanKeyData key;
    pg::guard([&] {
      ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(hash));
      index_rescan(scan_, &key, 1, nullptr, 0);
    });
    Writers writers;
    // A version of its own shows that the transaction has the claim already. The newest come last.
    while (!writers.self && pg::call(index_getnext_slot, scan_, BackwardScanDirection, slot_))
      writers.note(slot_);
    pg::call(ExecClearTuple, slot_);
    return writers;
  }

  // It goes in every index, since REINDEX CONCURRENTLY may be about to put another in this one's place.
  void leaveTrace(std::int64_t hash) {
    const int position = store::groupHashPosition(state_.get());
    traces_.push_back(pg::guard([&] {
      ExecStoreAllNullTuple(slot_);
      slot_->tts_values[position] = Int64GetDatum(hash);
      slot_->tts_isnull[position] = false;
      HeapTuple tuple = heap_form_tuple(state_->rd_att, slot_->tts_values, slot_->tts_isnull);
      CatalogTupleInsert(state_.get(), tuple);
      const ItemPointerData place = tuple->t_self;
      heap_freetuple(tuple);
      return place;
    }));
  }

  pg::OpenRelation state_;
  pg::OpenRelation index_;
  SnapshotData versions_{};
  TupleTableSlot* slot_ = nullptr;
  IndexScanDesc scan_ = nullptr;
  std::vector<ItemPointerData> traces_;
};

}  // namespace

void GroupSet::add(std::int64_t hash) {
  hashes_.push_back(hash);
  if (hashes_.size() > 2 * distinct_ + 1024) sorted();
}

const std::vector<std::int64_t>& GroupSet::sorted() {
  std::ranges::sort(hashes_);
  hashes_.erase(std::unique(hashes_.begin(), hashes_.end()), hashes_.end());
  distinct_ = hashes_.size();
  return hashes_;
}

void claim(Oid state, Oid hash_index, GroupSet& groups, Trace trace) {
  Claimant claimant(state, hash_index);
  for (const std::int64_t hash : groups.sorted()) {
    pg::checkForInterrupts();
    claimant.claim(hash, trace);
  }
  claimant.finish();
}

// A trace alone has no hash of its row.
bool isOrdinaryStateRow(RelationData* heap, const HeapTupleHeaderData* version) {
  return store::mayBeState(heap) && ((version->t_infomask & HEAP_HASNULL) == 0 ||
                                     !att_isnull(store::groupHashPosition(heap) + 1, version->t_bits));
}

void requireUnchangedRows(Oid view) {
  const pg::OpenRelation relation(view, AccessShareLock);
  TupleTableSlot* slot = pg::call(table_slot_create, relation.get(), nullptr);
  TableScanDesc scan = pg::call(table_beginscan, relation.get(), SnapshotAny, 0, nullptr);
  const pg::Finally end([&] {
    ExecDropSingleTupleTableSlot(slot);
    table_endscan(scan);
  });
  while (pg::call(table_scan_getnextslot, scan, ForwardScanDirection, slot)) Writers().note(slot);
}

void raiseConflict() {
  pg::raise({ERRCODE_T_R_SERIALIZATION_FAILURE,
             "could not serialize access due to concurrent update of an immediate view",
             "Another transaction has changed the same part of the view since this one took its snapshot.",
             "The transaction might succeed if retried."});
}

void forgetClaims() noexcept { locks_kept = 0; }

}  // namespace kept::immediate

// A reader first takes a predicate lock, and then looks for rows that concurrent transactions have written.
// A writer first writes, and then looks for locks. So one of the two always learns of the other.
#include "pg/compat/serializable.hpp"

#include <set>

#include "pg/handles.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/visibilitymap.h"
#include "storage/predicate.h"
#include "storage/proc.h"
}

namespace kept::pg {

#if PG_VERSION_NUM >= 160000

bool mustTrackViewAccess() noexcept { return false; }
void trackViewRead(Oid /*view*/) {}
void trackViewWrite(Oid /*view*/) {}

#else

namespace {

// Predicate locking passes over a relation by its kind, and otherwise needs only its identity.
void asIfTable(Relation view, void (*act)(Relation view, Relation table)) {
  FormData_pg_class form = *view->rd_rel;
  form.relkind = RELKIND_RELATION;
  RelationData table = *view;
  table.rd_rel = &form;
  call(act, view, &table);
}

void noteWritersOfPage(Relation view, Relation table, BlockNumber block, Snapshot snapshot) {
  const Buffer buffer = ReadBuffer(view, block);
  LockBuffer(buffer, BUFFER_LOCK_SHARE);
  const Page page = BufferGetPage(buffer);
  const OffsetNumber last = PageGetMaxOffsetNumber(page);
  for (OffsetNumber offset = FirstOffsetNumber; offset <= last; ++offset) {
    const ItemIdData* item = PageGetItemId(page, offset);
    if (!ItemIdIsNormal(item)) continue;
    HeapTupleData row{
        ItemIdGetLength(item), {}, RelationGetRelid(view), as<HeapTupleHeaderData>(PageGetItem(page, item))};
    ItemPointerSet(&row.t_self, block, offset);
    HeapCheckForSerializableConflictOut(HeapTupleSatisfiesVisibility(&row, snapshot, buffer), table, &row,
                                        buffer, snapshot);
  }
  UnlockReleaseBuffer(buffer);
}

void lockAndNoteWriters(Relation view, Relation table) {
  Snapshot snapshot = GetTransactionSnapshot();
  if (!CheckForSerializableConflictOutNeeded(table, snapshot)) return;
  PredicateLockRelation(table, snapshot);
  Buffer map = InvalidBuffer;
  const BlockNumber blocks = RelationGetNumberOfBlocks(view);
  for (BlockNumber block = 0; block < blocks; ++block) {
    CHECK_FOR_INTERRUPTS();
    if (!VM_ALL_VISIBLE(view, block, &map)) noteWritersOfPage(view, table, block, snapshot);
  }
  if (BufferIsValid(map)) ReleaseBuffer(map);
}

}  // namespace

bool mustTrackViewAccess() noexcept { return IsolationIsSerializable(); }

// The lock outlasts a rollback to a savepoint, so once is enough for a transaction.
void trackViewRead(Oid view) {
  static LocalTransactionId reader = InvalidLocalTransactionId;
  static std::set<Oid> tracked;
  if (std::exchange(reader, MyProc->lxid) != MyProc->lxid) tracked.clear();
  if (tracked.contains(view)) return;
  asIfTable(OpenRelation(view, AccessShareLock).get(), lockAndNoteWriters);
  tracked.insert(view);
}

void trackViewWrite(Oid view) {
  asIfTable(OpenRelation(view, AccessShareLock).get(), [](Relation /*view*/, Relation table) {
    CheckForSerializableConflictIn(table, nullptr, InvalidBlockNumber);
  });
}

#endif

}  // namespace kept::pg

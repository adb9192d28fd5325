#include "feed/wal/write_watch.hpp"

#include <array>
#include <span>

#include "feed/wal/position.hpp"
#include "pg/locks.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/visibilitymap.h"
}

namespace kept::feed {
namespace {

constexpr int kMillisecondsForWriters = 20;

// A pinned page, whose tuples stay where they are.
class HeapPage {
 public:
  HeapPage(Relation relation, BlockNumber number, BufferAccessStrategy strategy = nullptr)
      : relation_(relation),
        number_(number),
        buffer_(pg::call(ReadBufferExtended, relation, MAIN_FORKNUM, number, RBM_NORMAL, strategy),
                ReleaseBuffer) {}

  // `visit` runs under the page's lock and under a guard, so it must not throw.
  template <class Visit>
  void forEachTuple(Visit visit, OffsetNumber* roots = nullptr) const {
    pg::guard([&] {
      CHECK_FOR_INTERRUPTS();
      LockBuffer(buffer_.get(), BUFFER_LOCK_SHARE);
      Page page = BufferGetPage(buffer_.get());
      if (roots != nullptr) heap_get_root_tuples(page, roots);
      const OffsetNumber last = PageGetMaxOffsetNumber(page);
      for (OffsetNumber offset = FirstOffsetNumber; offset <= last; ++offset) {
        ItemId item = PageGetItemId(page, offset);
        if (!ItemIdIsNormal(item)) continue;
        HeapTupleData tuple{.t_len = ItemIdGetLength(item),
                            .t_self = {},
                            .t_tableOid = RelationGetRelid(relation_),
                            .t_data = pg::as<HeapTupleHeaderData>(PageGetItem(page, item))};
        ItemPointerSet(&tuple.t_self, number_, offset);
        visit(tuple);
      }
      LockBuffer(buffer_.get(), BUFFER_LOCK_UNLOCK);
    });
  }

  // For `visit`.
  Weight changeOf(HeapTupleData& tuple, Snapshot before, Snapshot after) const {
    return Weight{HeapTupleSatisfiesVisibility(&tuple, after, buffer_.get())} -
           Weight{HeapTupleSatisfiesVisibility(&tuple, before, buffer_.get())};
  }

 private:
  Relation relation_;
  BlockNumber number_;
  pg::Held<Buffer> buffer_;
};

// These two run under a guard.
TransactionId deleterOf(HeapTupleHeader tuple) {
  const bool live =
      (tuple->t_infomask & HEAP_XMAX_INVALID) != 0 || HEAP_XMAX_IS_LOCKED_ONLY(tuple->t_infomask);
  return live ? InvalidTransactionId : HeapTupleHeaderGetUpdateXid(tuple);
}

bool isUnfinished(TransactionId writer, Snapshot snapshot) {
  return TransactionIdIsNormal(writer) && XidInMVCCSnapshot(writer, snapshot) &&
         !TransactionIdIsCurrentTransactionId(writer);
}

BlockNumber pageCount(Relation relation) {
  return pg::call(RelationGetNumberOfBlocksInFork, relation, MAIN_FORKNUM);
}

// Those that still have a writer from before the call, after a moment's wait.
std::vector<Oid> withOpenWriters(const std::vector<Oid>& relations) {
  std::multimap<Oid, pg::Locker> writers;
  for (const Oid relation : relations) {
    for (const pg::Locker writer : pg::lockersOf(relation, ShareLock)) writers.emplace(relation, writer);
  }
  for (int waited = 0; !writers.empty() && waited < kMillisecondsForWriters; ++waited) {
    pg_usleep(1000);
    std::erase_if(writers, [](const auto& entry) { return entry.second.hasEnded(); });
  }
  std::vector<Oid> busy = relations;
  std::erase_if(busy, [&](Oid relation) { return !writers.contains(relation); });
  return busy;
}

}  // namespace

// With no writer about, none can have written before the position and commit after the snapshot.
WriteWatch::WriteWatch(std::vector<Oid> relations)
    : relations_(std::move(relations)), position_(insertPosition()) {
  const std::vector<Oid> busy = withOpenWriters(relations_);
  takeSnapshot();
  for (const Oid relation : busy) inspectAll(pg::OpenRelation(relation, NoLock).get());
}

WriteWatch::WriteWatch(std::vector<Oid> relations, SnapshotData* since)
    : relations_(std::move(relations)), after_(std::make_unique<pg::HeldSnapshot>(since)) {}

void WriteWatch::takeSnapshot() {
  pg::call(CommandCounterIncrement);
  before_ = std::exchange(after_, std::make_unique<pg::HeldSnapshot>(pg::call(GetLatestSnapshot)));
}

// Nothing if the WAL cannot tell.
std::optional<pg::PagesByRelation> WriteWatch::pagesWrittenSince(Lsn start) {
  if (start == 0) return std::nullopt;
  const Lsn end = flushAll();
  pg::PagesByRelation written;
  const auto unreadable = pg::attempt([&] { written = pg::pagesWrittenBetween(relations_, start, end); });
  if (unreadable) return std::nullopt;
  std::erase_if(unfinished_, [&](const auto& entry) {
    if (pg::call(isUnfinished, entry.first, snapshot())) return false;
    for (const auto& [relation, pages] : entry.second) written[relation].insert(pages.begin(), pages.end());
    return true;
  });
  return written;
}

void WriteWatch::inspect(Relation relation, std::uint32_t number, BufferAccessStrategy strategy) {
  std::array<TransactionId, std::size_t{2} * MaxHeapTuplesPerPage> writers;  // NOLINT(*-member-init)
  std::size_t count = 0;
  bool changed = false;
  const HeapPage page(relation, number, strategy);
  page.forEachTuple([&](HeapTupleData& tuple) {
    changed = changed || (before_ && page.changeOf(tuple, before_->get(), snapshot()) != 0);
    for (const TransactionId writer : {HeapTupleHeaderGetXmin(tuple.t_data), deleterOf(tuple.t_data)}) {
      if (isUnfinished(writer, snapshot())) writers[count++] = writer;
    }
  });
  if (changed) changed_[RelationGetRelid(relation)].insert(number);
  for (std::size_t i = 0; i < count; ++i) unfinished_[writers[i]][RelationGetRelid(relation)].insert(number);
}

// A page that every snapshot sees whole has no change, and no open writer.
void WriteWatch::inspectAll(Relation relation) {
  BufferAccessStrategy ring = pg::call(GetAccessStrategy, BAS_BULKREAD);
  Buffer map = InvalidBuffer;
  const pg::Finally release([&] {
    if (BufferIsValid(map)) ReleaseBuffer(map);
    FreeAccessStrategy(ring);
  });
  for (BlockNumber page = 0, end = pageCount(relation); page < end; ++page) {
    if (!pg::guard([&] { return VM_ALL_VISIBLE(relation, page, &map); })) inspect(relation, page, ring);
  }
}

void WriteWatch::step() {
  const Lsn start = std::exchange(position_, insertPosition());
  takeSnapshot();
  changed_.clear();
  std::optional<pg::PagesByRelation> written = pagesWrittenSince(start);
  for (const Oid oid : relations_) {
    const pg::OpenRelation relation(oid, NoLock);
    // At wal_level = minimal, a relation is not logged in the transaction that made or rewrote it.
    if (!written || !pg::guard([&] { return RelationNeedsWAL(relation.get()); })) {
      inspectAll(relation.get());
      continue;
    }
    for (const BlockNumber page : (*written)[oid]) inspect(relation.get(), page, nullptr);
  }
}

void WriteWatch::forEachChange(Oid oid, Visitor visit) const {
  if (!changed(oid)) return;
  const pg::OpenRelation relation(oid, NoLock);
  TupleTableSlot* slot = pg::call(MakeSingleTupleTableSlot, relation->rd_att, &TTSOpsHeapTuple);
  const pg::Finally drop([&] { ExecDropSingleTupleTableSlot(slot); });
  std::vector<std::pair<HeapTupleData, Weight>> changes(MaxHeapTuplesPerPage);
  std::vector<OffsetNumber> roots(MaxHeapTuplesPerPage);
  for (const BlockNumber number : changed_.at(oid)) {
    const HeapPage page(relation.get(), number);
    std::size_t count = 0;
    const auto collect = [&](HeapTupleData& tuple) {
      if (const Weight weight = page.changeOf(tuple, before_->get(), snapshot()))
        changes[count++] = {tuple, weight};
    };
    page.forEachTuple(collect, roots.data());
    for (auto& [tuple, weight] : std::span(changes.data(), count)) {
      pg::call(slot_getallattrs, pg::call(ExecStoreHeapTuple, &tuple, slot, false));
      visit({slot->tts_values, slot->tts_isnull}, weight, {number, roots[tuple.t_self.ip_posid - 1]});
    }
  }
}

bool isHeap(Oid relation) {
  return pg::OpenRelation(relation, AccessShareLock)->rd_tableam == GetHeapamTableAmRoutine();
}

}  // namespace kept::feed

// This process's copy of an index gets other scan functions, which leave out the entries of rows that are
// gone. They remember those for each leaf of a btree, for as long as the leaf's LSN stays the same, and step
// over a leaf that has no others.
//
// All of it is called from PostgreSQL's frames, so no local has a destructor.
#include "pg/scans/removed_rows.hpp"

#include <array>
#include <boost/container/flat_set.hpp>
#include <unordered_map>

#include "pg/compat/btree.hpp"
#include "pg/scans/own_versions.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/hash.h"
#include "catalog/pg_am.h"
#include "storage/predicate.h"
}

namespace kept::pg {
namespace {

// Each row that a scan gives costs a second look, which only a long transaction repays.
constexpr CommandId kFewCommands = 100;

struct KnownLeaf {
  XLogRecPtr lsn = InvalidXLogRecPtr;
  // When a row was last found gone. That holds for later commands, unless the subtransaction is rolled back.
  CommandId command = FirstCommandId;
  SubTransactionId subtransaction = InvalidSubTransactionId;
  bool all_gone = false;
  boost::container::flat_set<std::uint64_t> gone{};  // emptied when all are
};

MayMarkDead may_mark_dead = nullptr;  // outside the scopes
std::unordered_map<std::uint64_t, KnownLeaf> known_leaves;
SubTransactionId latest_subtransaction = InvalidSubTransactionId;  // of any of them

enum class Fate {
  Present,  // to this snapshot, or perhaps to a later one
  Gone,     // unless a rollback brings it back
  Dead,     // for everyone, so its entry can be marked
};

Fate fateOf(IndexScanDesc scan, const ItemPointerData& root) {
  Relation heap = scan->heapRelation;
  const Buffer buffer = ReadBuffer(heap, ItemPointerGetBlockNumber(&root));
  bool dead = false;
  const auto is_seen_by = [&](Snapshot snapshot) {
    ItemPointerData version = root;
    HeapTupleData tuple;
    return heap_hot_search_buffer(&version, heap, buffer, snapshot, &tuple, &dead, true);
  };
  SnapshotData later{};  // sees what any later snapshot may
  InitDirtySnapshot(later);
  LockBuffer(buffer, BUFFER_LOCK_SHARE);
  const bool present = is_seen_by(&later) || is_seen_by(scan->xs_snapshot);
  const OwnChain chain =
      present ? OwnChain{}
              : ownChainAt(BufferGetPage(buffer), ItemPointerGetOffsetNumber(&root),
                           [&](const HeapTupleHeaderData* version) { return may_mark_dead(heap, version); });
  UnlockReleaseBuffer(buffer);
  if (present) return Fate::Present;
  return dead || isGoneForGood(chain) ? Fate::Dead : Fate::Gone;
}

// The caller has the page locked.
KnownLeaf& leafIn(IndexScanDesc scan, Buffer buffer) {
  Relation index = scan->indexRelation;
  const XLogRecPtr lsn = BufferGetLSNAtomic(buffer);
  const std::uint64_t key = std::uint64_t{RelationGetRelid(index)} << 32U | BufferGetBlockNumber(buffer);
  KnownLeaf& leaf = *entry([&] { return &known_leaves[key]; });
  if (leaf.lsn != lsn || !RelationNeedsWAL(index) || scan->xs_snapshot->curcid < leaf.command)
    entry([&] { leaf = {lsn}; });
  return leaf;
}

// A row that is known to be gone has had its chance to be marked.
Fate rememberedFateOf(IndexScanDesc scan, KnownLeaf& leaf, const ItemPointerData& root) {
  const std::uint64_t row =
      std::uint64_t{ItemPointerGetBlockNumber(&root)} << 16U | ItemPointerGetOffsetNumber(&root);
  if (leaf.gone.contains(row)) return Fate::Gone;
  const Fate fate = fateOf(scan, root);
  if (fate == Fate::Present) return fate;
  leaf.command = scan->xs_snapshot->curcid;
  leaf.subtransaction = std::max(leaf.subtransaction, GetCurrentSubTransactionId());
  latest_subtransaction = std::max(latest_subtransaction, leaf.subtransaction);
  entry([&] { leaf.gone.insert(row); });
  return fate;
}

Buffer lockedPage(IndexScanDesc scan, BlockNumber block) {
  CHECK_FOR_INTERRUPTS();
  const Buffer buffer = ReadBuffer(scan->indexRelation, block);
  _bt_lockbuf(scan->indexRelation, buffer, BT_READ);
  return buffer;
}

struct LeafRows {
  std::array<ItemPointerData, MaxTIDsPerBTreePage> roots;
  std::size_t count;

  void read(Page page) {
    count = 0;
    const OffsetNumber last = PageGetMaxOffsetNumber(page);
    for (OffsetNumber at = P_FIRSTDATAKEY(BTPageGetOpaque(page)); at <= last; ++at) {
      if (ItemIdIsDead(PageGetItemId(page, at))) continue;
      auto* tuple = as<IndexTupleData>(PageGetItem(page, PageGetItemId(page, at)));
      const int rows = BTreeTupleIsPosting(tuple) ? BTreeTupleGetNPosting(tuple) : 1;
      std::copy_n(BTreeTupleGetHeapTID(tuple), rows, &roots[std::exchange(count, count + rows)]);
    }
  }
};

// Answers whether all rows of a leaf are gone, and gives its links. The far end is the likeliest to tell.
bool isAllGone(IndexScanDesc scan, BlockNumber block, bool forward, BTPageOpaqueData& links) {
  const Buffer buffer = lockedPage(scan, block);
  links = *BTPageGetOpaque(BufferGetPage(buffer));
  KnownLeaf& leaf = leafIn(scan, buffer);
  LeafRows rows;
  if (!P_IGNORE(&links) && !leaf.all_gone) rows.read(BufferGetPage(buffer));
  _bt_relbuf(scan->indexRelation, buffer);
  if (P_IGNORE(&links) || leaf.all_gone) return leaf.all_gone;
  for (std::size_t i = 0; i < rows.count; ++i) {
    if (rememberedFateOf(scan, leaf, rows.roots[forward ? rows.count - 1 - i : i]) == Fate::Present)
      return false;
  }
  entry([&] { leaf = {leaf.lsn, leaf.command, leaf.subtransaction, true}; });
  return true;
}

// As the btree's own steps do, each finds the next leaf by the links that it read with the rows.
void stepOverLeaves(IndexScanDesc scan, bool forward) {
  auto* btree = as<BTScanOpaqueData>(scan->opaque);
  BTScanPosData& position = btree->currPos;
  const bool leaves_page = forward ? position.itemIndex == position.lastItem && position.moreRight
                                   : position.itemIndex == position.firstItem && position.moreLeft;
  // An array's next element, or a mark, has a position of its own.
  if (!leaves_page || btree->numArrayKeys != 0 || btree->markItemIndex >= 0) return;
  BlockNumber passed = position.currPage;
  BlockNumber next = position.nextPage;
  if (!forward) {
    const Buffer buffer = lockedPage(scan, passed);
    next = BTPageGetOpaque(BufferGetPage(buffer))->btpo_prev;
    _bt_relbuf(scan->indexRelation, buffer);
  }
  for (BTPageOpaqueData links{}; next != P_NONE;) {
    PredicateLockPage(scan->indexRelation, next, scan->xs_snapshot);
    if (!isAllGone(scan, next, forward, links) || (!forward && links.btpo_next != passed)) break;
    passed = std::exchange(next, forward ? links.btpo_next : links.btpo_prev);
  }
  if (forward) {
    position.nextPage = next;
  } else if (passed != position.currPage) {
    goOnLeftOf(scan, passed, next);
  }
}

bool takesPart(IndexScanDesc scan) {
  return isPassingRemovedRows() && scan->xs_snapshot->snapshot_type == SNAPSHOT_MVCC &&
         scan->parallel_scan == nullptr && scan->heapRelation->rd_tableam == GetHeapamTableAmRoutine();
}

bool nextInBtree(IndexScanDesc scan, ScanDirection direction) {
  if (!takesPart(scan)) return btgettuple(scan, direction);
  const BTScanPosData& position = as<BTScanOpaqueData>(scan->opaque)->currPos;
  BlockNumber block = InvalidBlockNumber;
  KnownLeaf* leaf = nullptr;
  while (btgettuple(scan, direction)) {
    if (leaf == nullptr && fateOf(scan, scan->xs_heaptid) == Fate::Present) return true;
    if (std::exchange(block, position.currPage) != position.currPage) {
      const Buffer buffer = lockedPage(scan, block);
      leaf = &leafIn(scan, buffer);
      _bt_relbuf(scan->indexRelation, buffer);
    }
    const Fate fate = rememberedFateOf(scan, *leaf, scan->xs_heaptid);
    if (fate == Fate::Present) return true;
    scan->kill_prior_tuple = fate == Fate::Dead;
    stepOverLeaves(scan, ScanDirectionIsForward(direction));
  }
  return false;
}

bool nextInHash(IndexScanDesc scan, ScanDirection direction) {
  while (hashgettuple(scan, direction)) {
    const Fate fate = takesPart(scan) ? fateOf(scan, scan->xs_heaptid) : Fate::Present;
    if (fate == Fate::Present) return true;
    scan->kill_prior_tuple = fate == Fate::Dead;
  }
  return false;
}

// The scan for a bitmap does not know its table, and would take every entry.
template <auto kStock>
std::int64_t fillBitmap(IndexScanDesc scan, TIDBitmap* bitmap) {
  if (!isPassingRemovedRows()) return kStock(scan, bitmap);
  scan->heapRelation = RelationIdGetRelation(scan->indexRelation->rd_index->indrelid);
  std::int64_t count = 0;
  for (; scan->indexRelation->rd_indam->amgettuple(scan, ForwardScanDirection); ++count) {
    scan->kill_prior_tuple = false;
    tbm_add_tuples(bitmap, &scan->xs_heaptid, 1, scan->xs_recheck);
  }
  scan->kill_prior_tuple = false;
  RelationClose(std::exchange(scan->heapRelation, nullptr));
  return count;
}

bool passInScans(PlanState* node, void* context) {
  if (IsA(node, IndexScanState)) passRemovedRowsOf(as<IndexScanState>(node)->iss_RelationDesc);
  if (IsA(node, IndexOnlyScanState)) passRemovedRowsOf(as<IndexOnlyScanState>(node)->ioss_RelationDesc);
  if (IsA(node, BitmapIndexScanState)) passRemovedRowsOf(as<BitmapIndexScanState>(node)->biss_RelationDesc);
  return planstate_tree_walker(node, KEPT_WALKER(passInScans), context);
}

}  // namespace

Scoped<MayMarkDead> passingRemovedRows(MayMarkDead may_mark) {
  return {may_mark_dead, call(GetCurrentCommandId, false) > kFewCommands ? may_mark : nullptr};
}

bool isPassingRemovedRows() { return may_mark_dead != nullptr; }

void passRemovedRowsOf(RelationData* index) {
  if (!isPassingRemovedRows()) return;
  IndexAmRoutine& method = *index->rd_indam;
  if (index->rd_rel->relam == BTREE_AM_OID) {
    method.amgettuple = nextInBtree;
    method.amgetbitmap = fillBitmap<btgetbitmap>;
  } else if (index->rd_rel->relam == HASH_AM_OID) {
    method.amgettuple = nextInHash;
    method.amgetbitmap = fillBitmap<hashgetbitmap>;
  }
}

void passRemovedRowsIn(PlanState* plan) {
  if (isPassingRemovedRows()) passInScans(plan, nullptr);
}

void forgetRemovedRows(std::uint32_t subtransaction) noexcept {
  if (latest_subtransaction < subtransaction) return;
  latest_subtransaction = subtransaction;
  std::erase_if(known_leaves, [&](const auto& leaf) { return leaf.second.subtransaction >= subtransaction; });
}

}  // namespace kept::pg

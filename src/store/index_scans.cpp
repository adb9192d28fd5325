#include "store/index_scans.hpp"

#include "pg/scans/btree_keys.hpp"
#include "pg/scans/removed_rows.hpp"

#include "pg/postgres.hpp"

namespace kept::store {
namespace {

void setScanKey(ScanKey key, Relation index, int column, Bound::Test test) {
  if (test == Bound::Test::Null || test == Bound::Test::NotNull) {
    const auto number = static_cast<AttrNumber>(column + 1);
    const int flags = SK_ISNULL | (test == Bound::Test::Null ? SK_SEARCHNULL : SK_SEARCHNOTNULL);
    return ScanKeyEntryInitialize(key, flags, number, InvalidStrategy, InvalidOid, InvalidOid, InvalidOid, 0);
  }
  const std::int16_t strategy = test == Bound::Test::Equal  ? BTEqualStrategyNumber
                                : test == Bound::Test::Less ? BTLessStrategyNumber
                                                            : BTGreaterStrategyNumber;
  pg::setBtreeKey(key, index, column, strategy, 0);
}

}  // namespace

// Nulls can come in very many patterns, so with enough scans one of another pattern is taken.
IndexScans::Scan& IndexScans::idleScan(Oid index, const Bounds& bounds) {
  constexpr std::size_t kEnoughScans = 16;
  const auto fits = [&](const Scan& scan) {
    return !scan.busy && RelationGetRelid(scan.index) == index && scan.tests.size() == bounds.size();
  };
  auto found = std::ranges::find_if(scans_, [&](const Scan& scan) {
    return fits(scan) && std::ranges::equal(scan.tests, bounds, {}, {}, &Bound::test);
  });
  if (found != scans_.end()) return *found;

  const pg::InContext in_table(memory_);
  const int count = static_cast<int>(bounds.size());
  if (scans_.size() >= kEnoughScans) found = std::ranges::find_if(scans_, fits);
  if (found == scans_.end()) {
    Scan scan{.index = pg::call(index_open, index, AccessShareLock),
              .keys = pg::allocate<ScanKeyData>(count)};
    scan.slot = pg::call(table_slot_create, table_, nullptr);
    scan.descriptor =
        pg::guard([&] { return pg::beginIndexScan(table_, scan.index, GetActiveSnapshot(), count); });
    scans_.push_back(scan);
    found = std::prev(scans_.end());
  }
  found->tests.clear();
  for (int i = 0; i < count; ++i) {
    pg::call(setScanKey, found->keys + i, found->index, i, bounds[i].test);
    found->tests.push_back(bounds[i].test);
  }
  return *found;
}

bool IndexScans::scan(Oid index, const Bounds& bounds, bool backward,
                      FunctionRef<bool(TupleTableSlot*)> visit) {
  Scan& scan = idleScan(index, bounds);
  const pg::Scoped busy(scan.busy, true);
  for (std::size_t i = 0; i < bounds.size(); ++i) scan.keys[i].sk_argument = bounds[i].value;
  const auto next = [&](bool first) {
    const pg::InContext in_table(memory_);  // the scan allocates as it goes
    return pg::guard([&] {
      CHECK_FOR_INTERRUPTS();
      if (first) {
        pg::passRemovedRowsOf(scan.index);
        scan.descriptor->xs_snapshot = GetActiveSnapshot();
        index_rescan(scan.descriptor, scan.keys, static_cast<int>(bounds.size()), nullptr, 0);
      }
      return index_getnext_slot(scan.descriptor, backward ? BackwardScanDirection : ForwardScanDirection,
                                scan.slot);
    });
  };
  bool found = next(true);
  while (found && visit(scan.slot)) found = next(false);
  // A pin would keep the page from being pruned.
  pg::guard([&] {
    ExecClearTuple(scan.slot);
    table_index_fetch_reset(scan.descriptor->xs_heapfetch);
  });
  return !found;
}

void IndexScans::endAll() {
  for (; !scans_.empty(); scans_.pop_back()) {
    index_endscan(scans_.back().descriptor);
    index_close(scans_.back().index, NoLock);
    ExecDropSingleTupleTableSlot(scans_.back().slot);
  }
}

}  // namespace kept::store

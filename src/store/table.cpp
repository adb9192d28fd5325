#include "store/table.hpp"

#include "pg/compat/ddl.hpp"
#include "pg/names.hpp"
#include "pg/process/memory_budget.hpp"
#include "pg/scans/btree_keys.hpp"
#include "pg/scans/removed_rows.hpp"
#include "pg/scans/unique_check.hpp"
#include "store/bulk_load.hpp"
#include "store/state/state_relation.hpp"
#include "store/written_pages.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "replication/origin.h"
#include "storage/bufmgr.h"
}

namespace kept::store {
namespace {

ItemPointerData pointerTo(RowId id) {
  ItemPointerData pointer;
  ItemPointerSet(&pointer, id.block, id.offset);
  return pointer;
}

constexpr std::size_t kMostRowsIndexedSingly = 5000;

void setScanKey(ScanKey key, Relation index, int column, const Bound& bound) {
  if (bound.test == Bound::Test::Null || bound.test == Bound::Test::NotNull) {
    const auto number = static_cast<AttrNumber>(column + 1);
    const int flags = SK_ISNULL | (bound.test == Bound::Test::Null ? SK_SEARCHNULL : SK_SEARCHNOTNULL);
    return ScanKeyEntryInitialize(key, flags, number, InvalidStrategy, InvalidOid, InvalidOid, InvalidOid, 0);
  }
  const std::int16_t strategy = bound.test == Bound::Test::Equal  ? BTEqualStrategyNumber
                                : bound.test == Bound::Test::Less ? BTLessStrategyNumber
                                                                  : BTGreaterStrategyNumber;
  pg::setBtreeKey(key, index, column, strategy, bound.value);
}

// A state has no targets.
void notePage(Relation relation, const TupleTableSlot* written) {
  if (!mayBeState(relation))
    noteWrittenPage(RelationGetRelid(relation), ItemPointerGetBlockNumber(&written->tts_tid));
}

void scanHeap(Relation relation, ScanDirection direction, TupleTableSlot* slot, FunctionRef<bool()> visit) {
  TableScanDesc scan = pg::call(table_beginscan, relation, GetActiveSnapshot(), 0, nullptr);
  const pg::Finally end([&] {
    ExecClearTuple(slot);
    table_endscan(scan);
  });
  while (pg::call(table_scan_getnextslot, scan, direction, slot) && visit()) pg::checkForInterrupts();
}

}  // namespace

// Sets up how one write is logged. The replica identity is changed in this process alone, since the
// worker's own writes, which are most, have no reader and should not pay for old rows.
class Table::Writing {
 public:
  explicit Writing(Table& table)
      : table_(table),
        origin_(replorigin_session_origin),
        identity_(table.relation_->rd_rel->relreplident),
        memory_(table.executor_->es_per_tuple_exprcontext->ecxt_per_tuple_memory) {
    if (table.visibility_ == WalVisibility::Hidden) {
      replorigin_session_origin = DoNotReplicateId;
    } else {
      table.relation_->rd_rel->relreplident = REPLICA_IDENTITY_FULL;
    }
  }
  ~Writing() {
    replorigin_session_origin = origin_;
    table_.relation_->rd_rel->relreplident = identity_;
    pg::cleanUp([&] { ResetPerTupleExprContext(table_.executor_); });
  }
  Writing(const Writing&) = delete;
  Writing& operator=(const Writing&) = delete;

 private:
  Table& table_;
  RepOriginId origin_;
  char identity_;
  pg::InContext memory_;
};

Table::Table(Oid relation, WalVisibility visibility, const RowFormat* format)
    : memory_("pg_kept table"),
      relation_(relation, RowExclusiveLock),
      visibility_(visibility),
      records_(format != nullptr ? RecordColumns::among(*format, relation_->rd_att->natts) : nullptr) {
  const pg::InContext in_table(memory_);
  target_ = KEPT_NODE(ResultRelInfo);
  pg::guard([&] {
    executor_ = CreateExecutorState();
    MakePerTupleExprContext(executor_);
    InitResultRelInfo(target_, relation_.get(), 0, nullptr, 0);
    ExecOpenIndices(target_, false);
    std::for_each_n(target_->ri_IndexRelationDescs, target_->ri_NumIndices, pg::checkUniqueKeysByScan);
    written_ = table_slot_create(relation_.get(), nullptr);
    found_ = table_slot_create(relation_.get(), nullptr);
  });
}

Table::~Table() {
  if (unwinding_) return;
  pg::cleanUp([&] {
    endLookups();
    ExecDropSingleTupleTableSlot(written_);
    ExecDropSingleTupleTableSlot(found_);
    ExecCloseIndices(target_);
    FreeExecutorState(executor_);
  });
}

bool Table::neverWritten() const {
  return pg::call(RelationGetNumberOfBlocksInFork, relation_.get(), MAIN_FORKNUM) == 0;
}

void requireNotNull(const RelationData* view, Row row) {
  for (int i = 0; i < view->rd_att->natts; ++i) {
    const FormData_pg_attribute* column = TupleDescAttr(view->rd_att, i);
    if (row.nulls[i] && column->attnotnull) raiseNull(view->rd_id, NameStr(column->attname));
  }
}

void raiseNull(Oid view, const std::string& column) {
  pg::raise({ERRCODE_NOT_NULL_VIOLATION,
             "null value in column \"" + column + "\" of materialized view " + pg::quotedRelationName(view) +
                 " violates not-null constraint",
             "", "Correct the source rows, or use COALESCE in the query."});
}

TupleTableSlot* Table::checked(Row row) {
  requireNotNull(relation_.get(), row);
  if (records_) row = records_->packed(row);
  pg::call(ExecClearTuple, written_);
  std::copy_n(row.values, relation_->rd_att->natts, written_->tts_values);
  std::copy_n(row.nulls, relation_->rd_att->natts, written_->tts_isnull);
  return pg::call(ExecStoreVirtualTuple, written_);
}

void Table::insert(Row row) {
  TupleTableSlot* slot = checked(row);
  const Writing writing(*this);
  pg::guard([&] {
    table_tuple_insert(relation_.get(), slot, GetCurrentCommandId(true), 0, nullptr);
    if (target_->ri_NumIndices > 0) pg::insertIndexEntries(target_, executor_, slot);
  });
  notePage(relation_.get(), slot);
}

// An index is built faster than it is filled. That locks it, so it is done only for a state that is new.
void Table::load(FunctionRef<void(FunctionRef<void(Row)>)> produce) {
  const bool is_new = mayBeState(relation_.get()) && relation_->rd_createSubid != InvalidSubTransactionId;
  std::size_t count = 0;
  {
    BulkLoad rows(relation_.get());
    const auto flush = [&] {
      const Writing writing(*this);
      rows.flush([&](TupleTableSlot* slot) {
        if (target_->ri_NumIndices > 0 && (!is_new || ++count <= kMostRowsIndexedSingly))
          pg::call(pg::insertIndexEntries, target_, executor_, slot);
      });
    };
    produce([&](Row row) {
      if (rows.add(checked(row))) flush();
    });
    flush();
  }
  if (count <= kMostRowsIndexedSingly) return;

  const pg::InContext in_table(memory_);
  pg::guard([&] {
    endLookups();
    ExecCloseIndices(target_);
    InitResultRelInfo(target_, relation_.get(), 0, nullptr, 0);
  });
  const pg::WithSettings bounded(
      {{"maintenance_work_mem", std::to_string(std::max<std::size_t>(changesBudget() / 1024, 1024))},
       {"max_parallel_maintenance_workers", "0"}});
  pg::rebuildIndexes(RelationGetRelid(relation_.get()));
  pg::call(ExecOpenIndices, target_, false);
}

void Table::eraseAll() {
  scan([&](Row /*stored*/, RowId id) {
    erase(id);
    return true;
  });
  pg::seeOwnWrites();
}

void Table::update(RowId id, Row row) {
  TupleTableSlot* slot = checked(row);
  ItemPointerData pointer = pointerTo(id);
  const Writing writing(*this);
  pg::call(pg::updateRow, target_, executor_, &pointer, slot, InvalidSnapshot);
  notePage(relation_.get(), slot);
}

void Table::erase(RowId id) {
  ItemPointerData pointer = pointerTo(id);
  const Writing writing(*this);
  pg::call(simple_table_tuple_delete, relation_.get(), &pointer, InvalidSnapshot);
}

bool Table::show(TupleTableSlot* slot, Visitor visit) {
  pg::call(slot_getallattrs, slot);
  const Row row{slot->tts_values, slot->tts_isnull};
  return visit(records_ ? records_->unpacked(row) : row,
               {ItemPointerGetBlockNumber(&slot->tts_tid), ItemPointerGetOffsetNumber(&slot->tts_tid)});
}

void Table::scan(Visitor visit) {
  scanHeap(relation_.get(), ForwardScanDirection, found_, [&] { return show(found_, visit); });
}

void Table::endLookups() {
  if (index_ == nullptr) return;
  index_endscan(lookups_);
  index_close(std::exchange(index_, nullptr), NoLock);
}

void Table::prepareLookups(Oid index, int key_columns) {
  if (index_ != nullptr && RelationGetRelid(index_) == index && lookups_->numberOfKeys == key_columns &&
      lookups_->xs_snapshot == GetActiveSnapshot()) {
    return;
  }
  const pg::InContext in_table(memory_);
  keys_ = pg::allocate<ScanKeyData>(key_columns);
  pg::guard([&] {
    endLookups();
    Relation opened = index_open(index, AccessShareLock);
    pg::passRemovedRowsOf(opened);
    for (int i = 0; i < key_columns; ++i) setScanKey(keys_ + i, opened, i, {Bound::Test::Equal});
    lookups_ = pg::beginIndexScan(relation_.get(), opened, GetActiveSnapshot(), key_columns);
    index_ = opened;
  });
}

// Backward, since equal keys are in the order of their rows' places. The present version of a row then comes
// before those that cannot be pruned yet, as when one transaction has written thousands. An empty key
// matches every row, and needs no index.
void Table::lookup(Oid index, Row key, int key_columns, Visitor visit) {
  if (key_columns == 0)
    return scanHeap(relation_.get(), BackwardScanDirection, found_, [&] { return show(found_, visit); });
  prepareLookups(index, key_columns);
  for (int i = 0; i < key_columns; ++i) {
    keys_[i].sk_argument = key.values[i];
    keys_[i].sk_flags = key.nulls[i] ? SK_ISNULL | SK_SEARCHNULL : 0;
    keys_[i].sk_strategy = key.nulls[i] ? InvalidStrategy : BTEqualStrategyNumber;
  }
  const auto next = [&](bool first) {
    const pg::InContext in_table(memory_);  // the scan allocates as it goes
    return pg::guard([&] {
      if (first) index_rescan(lookups_, keys_, key_columns, nullptr, 0);
      return index_getnext_slot(lookups_, BackwardScanDirection, found_);
    });
  };
  for (bool first = true; next(first) && show(found_, visit); first = false) pg::checkForInterrupts();
}

bool Table::scanIndex(Oid index, const std::vector<Bound>& bounds, bool backward, Visitor visit) {
  const pg::OpenRelation opened(index, AccessShareLock);
  const int count = static_cast<int>(bounds.size());
  const pg::Arena memory("pg_kept scan");
  IndexScanDesc scan = nullptr;
  TupleTableSlot* slot = nullptr;
  const auto next = [&] {
    const pg::InContext in_scan(memory);
    return pg::guard([&] {
      if (scan == nullptr) {
        auto* keys = static_cast<ScanKey>(palloc(sizeof(ScanKeyData) * count));
        for (int i = 0; i < count; ++i) setScanKey(keys + i, opened.get(), i, bounds[i]);
        slot = table_slot_create(relation_.get(), nullptr);
        pg::passRemovedRowsOf(opened.get());
        scan = pg::beginIndexScan(relation_.get(), opened.get(), GetActiveSnapshot(), count);
        index_rescan(scan, keys, count, nullptr, 0);
      }
      return index_getnext_slot(scan, backward ? BackwardScanDirection : ForwardScanDirection, slot);
    });
  };
  const pg::Finally end([&] {
    index_endscan(scan);
    ExecDropSingleTupleTableSlot(slot);
  });
  while (next()) {
    pg::checkForInterrupts();
    if (!show(slot, visit)) return false;
  }
  return true;
}

void raiseMissingRow(Oid relation) {
  pg::raise({ERRCODE_DATA_CORRUPTED,
             "a change removes a row that " + pg::quotedRelationName(relation) + " does not hold"});
}

}  // namespace kept::store

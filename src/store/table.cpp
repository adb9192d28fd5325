#include "store/table.hpp"

#include "pg/compat/ddl.hpp"
#include "pg/names.hpp"
#include "pg/process/memory_budget.hpp"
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

constexpr std::size_t kMostRowsIndexedSingly = 2000;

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
      records_(format != nullptr ? RecordColumns::among(*format, relation_->rd_att->natts) : nullptr),
      scans_(relation_.get(), memory_) {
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
    scans_.endAll();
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

Row Table::storedForm(Row row) {
  requireNotNull(relation_.get(), row);
  return records_ ? records_->packed(row) : row;
}

void Table::insert(Row row) {
  TupleTableSlot* slot = pg::call(fillSlot, written_, storedForm(row));
  const Writing writing(*this);
  pg::guard([&] {
    table_tuple_insert(relation_.get(), slot, GetCurrentCommandId(true), 0, nullptr);
    if (target_->ri_NumIndices > 0) pg::insertIndexEntries(target_, executor_, slot);
  });
  notePage(relation_.get(), slot);
}

// An index is built faster than it is filled. That locks it, so it is done only for a state that is new, and
// only if that grows by a large part.
void Table::load(std::optional<std::size_t> expected_rows, FunctionRef<void(Insert)> produce) {
  if (expected_rows.value_or(kManyRows) < kManyRows) return produce([&](Row row) { insert(row); });
  constexpr std::size_t kManyRowsForAPage = 50;
  const std::size_t pages = pg::call(RelationGetNumberOfBlocksInFork, relation_.get(), MAIN_FORKNUM);
  const bool rebuilds = mayBeState(relation_.get()) && relation_->rd_createSubid != InvalidSubTransactionId &&
                        expected_rows.value_or(0) >= kManyRowsForAPage * pages;
  std::size_t count = 0;
  {
    BulkLoad rows(relation_.get());
    const auto flush = [&] {
      const Writing writing(*this);
      rows.flush([&](TupleTableSlot* slot) {
        if (target_->ri_NumIndices > 0 && (!rebuilds || ++count <= kMostRowsIndexedSingly))
          pg::call(pg::insertIndexEntries, target_, executor_, slot);
      });
    };
    produce([&](Row row) {
      if (rows.add(storedForm(row))) flush();
    });
    flush();
  }
  if (count <= kMostRowsIndexedSingly) return;

  const pg::InContext in_table(memory_);
  pg::guard([&] {
    scans_.endAll();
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
  TupleTableSlot* slot = pg::call(fillSlot, written_, storedForm(row));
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

// Backward, since equal keys are in the order of their rows' places. The present version of a row then comes
// before those that cannot be pruned yet, as when one transaction has written thousands. An empty key
// matches every row, and needs no index.
void Table::lookup(Oid index, Row key, int key_columns, Visitor visit) {
  if (key_columns == 0)
    return scanHeap(relation_.get(), BackwardScanDirection, found_, [&] { return show(found_, visit); });
  Bounds bounds;
  for (int i = 0; i < key_columns; ++i) bounds.push_back(Bound::equalTo(key.values[i], key.nulls[i]));
  scanIndex(index, bounds, true, visit);
}

bool Table::scanIndex(Oid index, const Bounds& bounds, bool backward, Visitor visit) {
  return scans_.scan(index, bounds, backward, [&](TupleTableSlot* slot) { return show(slot, visit); });
}

void raiseMissingRow(Oid relation) {
  pg::raise({ERRCODE_DATA_CORRUPTED,
             "a change removes a row that " + pg::quotedRelationName(relation) + " does not hold"});
}

}  // namespace kept::store

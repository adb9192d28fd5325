#include "store/table.hpp"

#include "pg/names.hpp"
#include "store/bulk_load.hpp"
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

// States, which live in pg_catalog, have no targets.
void notePage(Relation relation, const TupleTableSlot* written) {
  if (RelationGetNamespace(relation) != PG_CATALOG_NAMESPACE)
    noteWrittenPage(RelationGetRelid(relation), ItemPointerGetBlockNumber(&written->tts_tid));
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

void Table::requireNotNull(Row row) const {
  for (int i = 0; i < relation_->rd_att->natts; ++i) {
    const FormData_pg_attribute* column = TupleDescAttr(relation_->rd_att, i);
    if (row.nulls[i] && column->attnotnull)
      raiseNull(RelationGetRelid(relation_.get()), NameStr(column->attname));
  }
}

void raiseNull(Oid view, const std::string& column) {
  pg::raise({ERRCODE_NOT_NULL_VIOLATION,
             "null value in column \"" + column + "\" of materialized view " + pg::quotedRelationName(view) +
                 " violates not-null constraint",
             "", "Correct the source rows, or use COALESCE in the query."});
}

TupleTableSlot* Table::checked(Row row) {
  requireNotNull(row);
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

void Table::load(FunctionRef<void(FunctionRef<void(Row)>)> produce) {
  BulkLoad rows(relation_.get());
  const auto flush = [&] {
    const Writing writing(*this);
    rows.flush([&](TupleTableSlot* slot) {
      if (target_->ri_NumIndices > 0) pg::call(pg::insertIndexEntries, target_, executor_, slot);
    });
  };
  produce([&](Row row) {
    if (rows.add(checked(row))) flush();
  });
  flush();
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
  TableScanDesc scan = pg::call(table_beginscan, relation_.get(), GetActiveSnapshot(), 0, nullptr);
  const pg::Finally end([&] {
    ExecClearTuple(found_);
    table_endscan(scan);
  });
  while (pg::call(table_scan_getnextslot, scan, ForwardScanDirection, found_) && show(found_, visit))
    pg::checkForInterrupts();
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
    for (int i = 0; i < key_columns; ++i) {
      const Oid type = opened->rd_opcintype[i];
      const Oid equals =
          get_opcode(get_opfamily_member(opened->rd_opfamily[i], type, type, BTEqualStrategyNumber));
      ScanKeyEntryInitialize(keys_ + i, 0, static_cast<AttrNumber>(i + 1), BTEqualStrategyNumber, InvalidOid,
                             opened->rd_indcollation[i], equals, 0);
    }
    lookups_ = pg::beginIndexScan(relation_.get(), opened, GetActiveSnapshot(), key_columns);
    index_ = opened;
  });
}

void Table::lookup(Oid index, Row key, int key_columns, Visitor visit) {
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
      return index_getnext_slot(lookups_, ForwardScanDirection, found_);
    });
  };
  for (bool first = true; next(first) && show(found_, visit); first = false) pg::checkForInterrupts();
}

void raiseMissingRow(Oid relation) {
  pg::raise({ERRCODE_DATA_CORRUPTED,
             "a change removes a row that " + pg::quotedRelationName(relation) + " does not hold"});
}

}  // namespace kept::store

#include "store/bulk_load.hpp"

#include "pg/handles.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "access/reloptions.h"
}

namespace kept::store {
namespace {

constexpr std::size_t kMostRowsAtOnce = 1000;
constexpr std::size_t kMostBytesAtOnce = 65536;
// Below 90, at which every visit to a page that has been updated would prune it.
constexpr int kRoomyFillFactor = 85;

bool hasOwnFillFactor(Oid relation) {
  const pg::CachedRow row(RELOID, relation);
  const List* options = pg::call(untransformRelOptions, row.attribute(Anum_pg_class_reloptions).value_or(0));
  return pg::each<DefElem>(options).any(
      [](const DefElem* option) { return std::strcmp(option->defname, "fillfactor") == 0; });
}

}  // namespace

BulkLoad::BulkLoad(RelationData* relation) : relation_(relation) {
  const pg::InContext in_load(memory_);
  state_ = pg::call(GetBulkInsertState);
}

BulkLoad::~BulkLoad() {
  if (unwinding_) return;
  pg::cleanUp([&] {
    FreeBulkInsertState(state_);
    std::ranges::for_each(slots_, ExecDropSingleTupleTableSlot);
  });
}

TupleTableSlot* fillSlot(TupleTableSlot* slot, delta::Row row) {
  ExecClearTuple(slot);
  std::copy_n(row.values, slot->tts_tupleDescriptor->natts, slot->tts_values);
  std::copy_n(row.nulls, slot->tts_tupleDescriptor->natts, slot->tts_isnull);
  return ExecStoreVirtualTuple(slot);
}

bool BulkLoad::add(delta::Row row) {
  const pg::InContext in_load(memory_);
  if (rows_ == slots_.size()) slots_.push_back(pg::call(table_slot_create, relation_, nullptr));
  bytes_ += pg::guard([&] {
    TupleTableSlot* slot = fillSlot(slots_[rows_], row);
    ExecMaterializeSlot(slot);
    return ExecFetchSlotHeapTuple(slot, false, nullptr)->t_len;
  });
  return ++rows_ >= kMostRowsAtOnce || bytes_ >= kMostBytesAtOnce;
}

void BulkLoad::flush(FunctionRef<void(TupleTableSlot*)> stored) {
  if (rows_ == 0) return;
  pg::call(table_multi_insert, relation_, slots_.data(), static_cast<int>(rows_),
           pg::call(GetCurrentCommandId, true), 0, state_);
  std::for_each_n(slots_.begin(), rows_, stored);
  pg::guard([&] { std::for_each_n(slots_.begin(), rows_, ExecClearTuple); });
  rows_ = bytes_ = 0;
}

// A real fillfactor would show in dumps, and would raise the mark at which a page is pruned. The cache entry
// owns its options, and reads them anew when it is rebuilt.
void leaveRoomForUpdates(RelationData* relation) {
  if (hasOwnFillFactor(RelationGetRelid(relation))) return;
  pg::guard([&] {
    if (relation->rd_options == nullptr) {
      DefElem* option = makeDefElem(pstrdup("fillfactor"), pg::as<Node>(makeInteger(kRoomyFillFactor)), -1);
      const Datum text = transformRelOptions(0, list_make1(option), nullptr, nullptr, false, false);
      const bytea* parsed = heap_reloptions(RELKIND_MATVIEW, text, false);
      relation->rd_options = static_cast<bytea*>(MemoryContextAlloc(CacheMemoryContext, VARSIZE(parsed)));
      std::memcpy(relation->rd_options, parsed, VARSIZE(parsed));
    }
    pg::as<StdRdOptions>(relation->rd_options)->fillfactor = kRoomyFillFactor;
    CacheInvalidateRelcache(relation);
  });
}

}  // namespace kept::store

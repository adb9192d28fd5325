#include "partitions/records.hpp"

#include "catalog/ledger.hpp"
#include "pg/names.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "common/hashfn.h"
#include "replication/origin.h"
}

namespace kept::partitions {
namespace {

enum Attribute { kOwner = 1, kHash, kKey, kValue };

Datum byteaOf(std::string_view bytes) {
  return PointerGetDatum(pg::call(cstring_to_text_with_len, bytes.data(), static_cast<int>(bytes.size())));
}

class Writing {
 public:
  explicit Writing(Relation ledger) : origin_(replorigin_session_origin) {
    pg::call(LockRelationOid, RelationGetRelid(ledger), RowExclusiveLock);
    replorigin_session_origin = DoNotReplicateId;
  }
  ~Writing() { replorigin_session_origin = origin_; }
  Writing(const Writing&) = delete;
  Writing& operator=(const Writing&) = delete;

 private:
  RepOriginId origin_;
};

}  // namespace

Records::Records(const char* ledger, SnapshotData* snapshot)
    : relation_(catalog::requireLedger(ledger), AccessShareLock), snapshot_(snapshot) {}

std::string Records::bytesAt(HeapTuple tuple, int attribute) const {
  bool null = false;
  auto* stored = pg::as<varlena>(DatumGetPointer(heap_getattr(tuple, attribute, relation_->rd_att, &null)));
  varlena* whole = pg::call(pg_detoast_datum_packed, stored);
  std::string bytes(VARDATA_ANY(whole), VARSIZE_ANY_EXHDR(whole));
  if (whole != stored) pfree(whole);
  return bytes;
}

void Records::scan(std::optional<Oid> owner, std::optional<std::string_view> key,
                   FunctionRef<void(HeapTuple)> visit) const {
  ScanKeyData keys[2];
  Snapshot snapshot = snapshot_;
  const std::uint64_t hash = hashOf(key.value_or(""));
  SysScanDesc scan = pg::guard([&] {
    if (snapshot == nullptr) InvalidateCatalogSnapshot();  // no invalidation message announces these writes
    snapshot = RegisterSnapshot(
        snapshot != nullptr ? snapshot : GetNonHistoricCatalogSnapshot(RelationGetRelid(relation_.get())));
    ScanKeyInit(&keys[0], kOwner, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(owner.value_or(InvalidOid)));
    ScanKeyInit(&keys[1], kHash, BTEqualStrategyNumber, F_INT8EQ, UInt64GetDatum(hash));
    const Oid index = linitial_oid(RelationGetIndexList(relation_.get()));
    return systable_beginscan(relation_.get(), index, true, snapshot, key ? 2 : owner ? 1 : 0, keys);
  });
  const pg::Finally end([&] {
    systable_endscan(scan);
    UnregisterSnapshot(snapshot);
  });
  while (HeapTuple tuple = pg::call(systable_getnext, scan)) {
    pg::checkForInterrupts();
    if (!key || bytesAt(tuple, kKey) == *key) visit(tuple);
  }
}

std::optional<std::string> Records::get(Oid owner, std::string_view key) const {
  std::optional<std::string> value;
  scan(owner, key, [&](HeapTuple tuple) { value = bytesAt(tuple, kValue); });
  return value;
}

void Records::forEach(std::optional<Oid> owner, Visitor visit) const {
  scan(owner, std::nullopt, [&](HeapTuple tuple) {
    bool null = false;
    visit(DatumGetObjectId(heap_getattr(tuple, kOwner, relation_->rd_att, &null)), bytesAt(tuple, kKey),
          bytesAt(tuple, kValue));
  });
}

void Records::put(Oid owner, std::string_view key, std::string_view value) {
  std::optional<ItemPointerData> old;
  scan(owner, key, [&](HeapTuple tuple) { old = tuple->t_self; });
  Datum values[] = {ObjectIdGetDatum(owner), UInt64GetDatum(hashOf(key)), byteaOf(key), byteaOf(value)};
  bool nulls[std::size(values)] = {};
  const Writing writing(relation_.get());
  pg::guard([&] {
    HeapTuple tuple = heap_form_tuple(relation_->rd_att, values, nulls);
    old ? CatalogTupleUpdate(relation_.get(), &*old, tuple) : CatalogTupleInsert(relation_.get(), tuple);
    heap_freetuple(tuple);
    pfree(DatumGetPointer(values[kValue - 1]));
  });
}

void Records::erase(Oid owner, std::optional<std::string_view> key) {
  scan(owner, key, [&](HeapTuple tuple) {
    const Writing writing(relation_.get());
    pg::call(CatalogTupleDelete, relation_.get(), &tuple->t_self);
  });
}

std::string_view Unpacker::take(std::size_t size) {
  if (size > rest_.size()) {
    pg::raise({ERRCODE_DATA_CORRUPTED, "a record of partitions is cut short", "", "REFRESH the view."});
  }
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

std::uint64_t hashOf(std::string_view bytes) {
  return hash_bytes_extended(reinterpret_cast<const unsigned char*>(bytes.data()),
                             static_cast<int>(bytes.size()), 0);
}

}  // namespace kept::partitions

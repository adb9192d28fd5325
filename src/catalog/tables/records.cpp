#include "catalog/tables/records.hpp"

#include "catalog/tables/ledger.hpp"
#include "pg/names.hpp"
#include "pg/postgres.hpp"
#include "pg/scoped.hpp"

extern "C" {
#include "replication/origin.h"
}

namespace kept::catalog {
namespace {

enum Attribute { kOwner = 1, kHash, kKey, kValue };

pg::Scoped<RepOriginId> beginWriting(Relation ledger) {
  pg::call(LockRelationOid, RelationGetRelid(ledger), RowExclusiveLock);
  return {replorigin_session_origin, DoNotReplicateId};
}

}  // namespace

Records::Records(const char* ledger, SnapshotData* snapshot)
    : relation_(requireLedger(ledger), AccessShareLock), snapshot_(snapshot) {}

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
  const Oid index = pg::validIndexesOf(relation_.get()).at(0);
  SysScanDesc scan = pg::guard([&] {
    if (snapshot == nullptr) InvalidateCatalogSnapshot();  // no invalidation message announces these writes
    snapshot = RegisterSnapshot(
        snapshot != nullptr ? snapshot : GetNonHistoricCatalogSnapshot(RelationGetRelid(relation_.get())));
    ScanKeyInit(&keys[0], kOwner, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(owner.value_or(InvalidOid)));
    ScanKeyInit(&keys[1], kHash, BTEqualStrategyNumber, F_INT8EQ, UInt64GetDatum(hash));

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
  write(owner, key, value, old ? &*old : nullptr);
}

void Records::update(Oid owner, std::string_view key, Change change) {
  std::optional<ItemPointerData> old;
  std::optional<std::string> value;
  scan(owner, key, [&](HeapTuple tuple) {
    old = tuple->t_self;
    value = bytesAt(tuple, kValue);
  });
  if ((value = change(value))) write(owner, key, *value, old ? &*old : nullptr);
}

void Records::write(Oid owner, std::string_view key, std::string_view value, const ItemPointerData* over) {
  Datum values[] = {ObjectIdGetDatum(owner), UInt64GetDatum(hashOf(key)), byteaOf(key), byteaOf(value)};
  bool nulls[std::size(values)] = {};
  const auto unseen = beginWriting(relation_.get());
  pg::guard([&] {
    HeapTuple tuple = heap_form_tuple(relation_->rd_att, values, nulls);
    over != nullptr ? CatalogTupleUpdate(relation_.get(), pg::as<ItemPointerData>(over), tuple)
                    : CatalogTupleInsert(relation_.get(), tuple);
    heap_freetuple(tuple);
    pfree(DatumGetPointer(values[kValue - 1]));
  });
}

void Records::erase(Oid owner, std::optional<std::string_view> key) {
  scan(owner, key, [&](HeapTuple tuple) {
    const auto unseen = beginWriting(relation_.get());
    pg::call(CatalogTupleDelete, relation_.get(), &tuple->t_self);
  });
}

}  // namespace kept::catalog

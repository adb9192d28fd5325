#include "catalog/tables/ledger.hpp"

#include "pg/names.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "utils/array.h"
}

namespace kept::catalog {

Oid ledgerOid(const char* name) {
  const Oid schema = pg::extensionSchema();
  return OidIsValid(schema) ? pg::call(get_relname_relid, name, schema) : InvalidOid;
}

Oid requireLedger(const char* name) {
  const Oid ledger = ledgerOid(name);
  if (OidIsValid(ledger)) return ledger;
  pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
             "extension \"pg_kept\" is not installed in this database", "",
             "Run CREATE EXTENSION pg_kept; as a superuser."});
}

Ledger::Ledger(const char* name, SnapshotData* snapshot)
    : relation_(requireLedger(name), AccessShareLock), snapshot_(snapshot) {}

void Ledger::scan(std::optional<Oid> key, FunctionRef<void(HeapTupleData*)> visit) const {
  ScanKeyData scan_key;
  SnapshotData* snapshot = nullptr;
  const Oid index = pg::validIndexesOf(relation_.get()).at(0);
  SysScanDesc scan = pg::guard([&] {
    InvalidateCatalogSnapshot();  // no invalidation message announces a ledger's writes
    snapshot = RegisterSnapshot(
        snapshot_ != nullptr ? snapshot_ : GetNonHistoricCatalogSnapshot(RelationGetRelid(relation_.get())));
    ScanKeyInit(&scan_key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key.value_or(InvalidOid)));
    return systable_beginscan(relation_.get(), index, true, snapshot, key ? 1 : 0, &scan_key);
  });
  const pg::Finally end([&] {
    systable_endscan(scan);
    UnregisterSnapshot(snapshot);
  });
  while (HeapTuple tuple = pg::call(systable_getnext, scan)) visit(tuple);
}

std::vector<LedgerRow> Ledger::read(std::optional<Oid> key) const {
  std::vector<LedgerRow> rows;
  scan(key, [&](HeapTuple found) {
    HeapTuple tuple = pg::call(heap_copytuple, found);
    LedgerRow& row = rows.emplace_back();
    for (int attribute = 1; attribute <= relation_->rd_att->natts; ++attribute) {
      bool null = false;
      const Datum value = heap_getattr(tuple, attribute, relation_->rd_att, &null);
      row.push_back(null ? std::nullopt : std::optional(value));
    }
  });
  return rows;
}

std::vector<LedgerRow> Ledger::all() const { return read(std::nullopt); }

std::vector<LedgerRow> Ledger::find(Oid key) const { return read(key); }

HeapTupleData* Ledger::form(const LedgerRow& row) const {
  pg::call(LockRelationOid, RelationGetRelid(relation_.get()), RowExclusiveLock);
  const auto count = static_cast<std::size_t>(relation_->rd_att->natts);
  auto* values = pg::allocate<Datum>(count);
  auto* nulls = pg::allocate<bool>(count);
  for (std::size_t i = 0; i < count; ++i) {
    nulls[i] = !row.at(i);
    values[i] = row[i].value_or(0);
  }
  return pg::call(heap_form_tuple, relation_->rd_att, values, nulls);
}

void Ledger::put(const LedgerRow& row) {
  bool replaced = false;
  scan(DatumGetObjectId(row.at(0).value_or(0)), [&](HeapTuple old) {
    if (replaced) return pg::call(CatalogTupleDelete, relation_.get(), &old->t_self);
    pg::call(CatalogTupleUpdate, relation_.get(), &old->t_self, form(row));
    replaced = true;
  });
  if (!replaced) pg::call(CatalogTupleInsert, relation_.get(), form(row));
  pg::call(CommandCounterIncrement);
}

bool Ledger::putOver(Datum expected, const LedgerRow& row) {
  Datum present = 0;
  scan(DatumGetObjectId(row.at(0).value_or(0)), [&](HeapTuple old) {
    bool null = false;
    present = heap_getattr(old, 2, relation_->rd_att, &null);
    if (present == expected) pg::call(CatalogTupleUpdate, relation_.get(), &old->t_self, form(row));
  });
  if (present == 0 && expected == 0) pg::call(CatalogTupleInsert, relation_.get(), form(row));
  pg::call(CommandCounterIncrement);
  return present == expected;
}

void Ledger::add(const LedgerRow& row) {
  pg::call(CatalogTupleInsert, relation_.get(), form(row));
  pg::call(CommandCounterIncrement);
}

void Ledger::erase(Oid key) {
  scan(key, [&](HeapTuple old) {
    pg::call(LockRelationOid, RelationGetRelid(relation_.get()), RowExclusiveLock);
    pg::call(CatalogTupleDelete, relation_.get(), &old->t_self);
  });
  pg::call(CommandCounterIncrement);
}

Datum textDatum(const std::string& text) { return PointerGetDatum(pg::call(cstring_to_text, text.c_str())); }

Datum textArray(const std::vector<std::string>& texts) {
  auto* items = pg::allocate<Datum>(texts.size());
  std::ranges::transform(texts, items, textDatum);
  return PointerGetDatum(
      pg::call(construct_array, items, static_cast<int>(texts.size()), TEXTOID, -1, false, TYPALIGN_INT));
}

std::string textOf(const std::optional<Datum>& datum) {
  return datum ? pg::guard([&] { return TextDatumGetCString(*datum); }) : "";
}

}  // namespace kept::catalog

// A ledger is a small relation of the extension's own, with a btree index on its first column, an
// oid. Ledgers are materialized views in schema kept, which keeps them out of dumps and publications.
//
// They are used as system catalogs are: with no check of rights, and reading the latest committed
// rows at any isolation level. The caller's lock on the view that a row is about orders its writers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pg/handles.hpp"

namespace kept::catalog {

using LedgerRow = std::vector<std::optional<Datum>>;  // values live in the current memory context

// InvalidOid where the extension is not installed.
Oid ledgerOid(const char* name);
Oid requireLedger(const char* name);  // raises there instead

class Ledger {
 public:
  // With a snapshot, it reads what that sees instead.
  explicit Ledger(const char* name, SnapshotData* snapshot = nullptr);

  [[nodiscard]] std::vector<LedgerRow> all() const;
  [[nodiscard]] std::vector<LedgerRow> find(Oid key) const;
  void put(const LedgerRow& row);  // in place of the rows with its key
  // The same, if the row there has this value in its second column, which counts as zero with no row.
  [[nodiscard]] bool putOver(Datum expected, const LedgerRow& row);
  void add(const LedgerRow& row);
  void erase(Oid key);

 private:
  void scan(std::optional<Oid> key, FunctionRef<void(HeapTupleData*)> visit) const;
  [[nodiscard]] std::vector<LedgerRow> read(std::optional<Oid> key) const;
  [[nodiscard]] HeapTupleData* form(const LedgerRow& row) const;

  pg::OpenRelation relation_;
  SnapshotData* snapshot_;
};

Datum textDatum(const std::string& text);
Datum textArray(const std::vector<std::string>& texts);
std::string textOf(const std::optional<Datum>& datum);  // empty for null

}  // namespace kept::catalog

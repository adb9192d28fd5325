// A small relation of the extension's own. Each is a materialized view in schema kept,
// which keeps it out of dumps and publications, with a btree index on its first columns. The first is an oid.
//
// They are used as system catalogs are: with no check of rights, and reading the latest committed
// rows at any isolation level. The caller's lock on the view that a row is about orders its writers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pg/handles.hpp"

namespace kept::catalog {

using SystemRow = std::vector<std::optional<Datum>>;

// InvalidOid where the extension is not installed.
Oid systemTableOid(const char* name);
// Also false while the extension is being dropped, and the table has lost its index.
bool hasSystemTable(const char* name);

class SystemTable {
 public:
  // With a snapshot, it reads what that sees instead.
  explicit SystemTable(const char* name, SnapshotData* snapshot = nullptr);

  // A stored row, during a scan.
  class Entry {
   public:
    Entry(RelationData* table, HeapTupleData* tuple) : table_(table), tuple_(tuple) {}

    std::optional<Datum> operator[](int column) const;
    [[nodiscard]] std::optional<std::string> bytes(int column) const;  // of a text or a bytea
    void replace(const SystemRow& row) const;
    void erase() const;

   private:
    friend class SystemTable;

    RelationData* table_;
    HeapTupleData* tuple_;
  };

  // The leading values of the index. The second is an int8.
  struct Key {
    std::optional<Oid> owner{};
    std::optional<std::uint64_t> hash{};
  };

  // Later scans see these writes only after the next command. The feed passes over them.
  void scan(Key key, FunctionRef<void(const Entry&)> visit) const;
  void insert(const SystemRow& row);

  // The values live in the current memory context.
  [[nodiscard]] std::vector<SystemRow> find(std::optional<Oid> owner) const;

  // These are seen at once.
  void add(const SystemRow& row);
  void erase(Oid owner);
  // In place of the owner's one row, if that has this value in its second column. No row counts as zero.
  bool put(const SystemRow& row, std::optional<Datum> expected = std::nullopt);

 private:
  pg::OpenRelation relation_;
  SnapshotData* snapshot_;
};

Datum textDatum(const std::string& text);
Datum textArray(const std::vector<std::string>& texts);
std::vector<Datum> elementsOf(Datum array);             // those that are not null
std::string textOf(const std::optional<Datum>& datum);  // empty for null

}  // namespace kept::catalog

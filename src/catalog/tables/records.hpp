// The ledgers of partitions: for each relation, strings of bytes under keys.
//
// Unlike catalog::Ledger they are read by key, and under any snapshot, since bounds describe the rows
// that the same snapshot sees. The feed passes over their writes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pg/handles.hpp"
#include "row/packer.hpp"

struct ItemPointerData;

namespace kept::catalog {

class Records {
 public:
  using Visitor = FunctionRef<void(Oid owner, std::string_view key, std::string_view value)>;

  // With no snapshot, each read sees the latest committed records and this transaction's.
  explicit Records(const char* ledger, SnapshotData* snapshot = nullptr);

  [[nodiscard]] std::optional<std::string> get(Oid owner, std::string_view key) const;
  void forEach(std::optional<Oid> owner, Visitor visit) const;

  // The caller's lock on the owner orders writers. A write is seen after the next command counter.
  void put(Oid owner, std::string_view key, std::string_view value);
  // Gives `change` the value that is there, and stores its answer. No answer leaves the record alone.
  using Change = FunctionRef<std::optional<std::string>(const std::optional<std::string>&)>;
  void update(Oid owner, std::string_view key, Change change);
  void erase(Oid owner, std::optional<std::string_view> key = std::nullopt);

 private:
  void scan(std::optional<Oid> owner, std::optional<std::string_view> key,
            FunctionRef<void(HeapTupleData*)> visit) const;
  void write(Oid owner, std::string_view key, std::string_view value, const ItemPointerData* over);
  [[nodiscard]] std::string bytesAt(HeapTupleData* tuple, int attribute) const;

  pg::OpenRelation relation_;
  SnapshotData* snapshot_;
};

}  // namespace kept::catalog

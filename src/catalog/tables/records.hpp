// A system table that holds, for each relation, strings of bytes under keys.
#pragma once

#include <string_view>

#include "catalog/tables/system_table.hpp"
#include "row/packer.hpp"

namespace kept::catalog {

class Records {
 public:
  using Visitor = FunctionRef<void(Oid owner, std::string_view key, std::string_view value)>;

  explicit Records(const char* name, SnapshotData* snapshot = nullptr) : table_(name, snapshot) {}

  [[nodiscard]] std::optional<std::string> get(Oid owner, std::string_view key) const;
  void forEach(std::optional<Oid> owner, Visitor visit) const;

  // A write is seen after the next command.
  void put(Oid owner, std::string_view key, std::string_view value);
  // Gives `change` the value that is there, and stores its answer. No answer leaves the record alone.
  using Change = FunctionRef<std::optional<std::string>(const std::optional<std::string>&)>;
  void update(Oid owner, std::string_view key, Change change);
  void erase(Oid owner, std::optional<std::string_view> key = std::nullopt);

 private:
  void scan(Oid owner, std::optional<std::string_view> key,
            FunctionRef<void(const SystemTable::Entry&)> visit) const;

  SystemTable table_;
};

}  // namespace kept::catalog

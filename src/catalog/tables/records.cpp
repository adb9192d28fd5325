#include "catalog/tables/records.hpp"

#include "pg/postgres.hpp"

namespace kept::catalog {
namespace {

using Entry = SystemTable::Entry;
enum RecordColumn { kOwner, kHash, kKey, kValue };

}  // namespace

void Records::scan(Oid owner, std::optional<std::string_view> key,
                   FunctionRef<void(const Entry&)> visit) const {
  table_.scan({owner, key ? std::optional(hashOf(*key)) : std::nullopt}, [&](const Entry& entry) {
    if (!key || entry.bytes(kKey) == *key) visit(entry);
  });
}

std::optional<std::string> Records::get(Oid owner, std::string_view key) const {
  std::optional<std::string> value;
  scan(owner, key, [&](const Entry& entry) { value = entry.bytes(kValue); });
  return value;
}

void Records::forEach(std::optional<Oid> owner, Visitor visit) const {
  table_.scan({owner}, [&](const Entry& entry) {
    visit(DatumGetObjectId(*entry[kOwner]), *entry.bytes(kKey), *entry.bytes(kValue));
  });
}

void Records::put(Oid owner, std::string_view key, std::string_view value) {
  update(owner, key,
         [&](const std::optional<std::string>& /*old*/) { return std::optional<std::string>(value); });
}

void Records::update(Oid owner, std::string_view key, Change change) {
  const auto store = [&](const Entry* old) {
    const auto value = change(old != nullptr ? old->bytes(kValue) : std::nullopt);
    if (!value) return;
    const SystemRow row{ObjectIdGetDatum(owner), UInt64GetDatum(hashOf(key)), byteaOf(key), byteaOf(*value)};
    old != nullptr ? old->replace(row) : table_.insert(row);
    pfree(DatumGetPointer(*row[kValue]));
  };
  bool found = false;
  scan(owner, key, [&](const Entry& entry) {
    found = true;
    store(&entry);
  });
  if (!found) store(nullptr);
}

void Records::erase(Oid owner, std::optional<std::string_view> key) {
  scan(owner, key, [](const Entry& entry) { entry.erase(); });
}

}  // namespace kept::catalog

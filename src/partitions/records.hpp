// The ledgers of partitions: for each relation, strings of bytes under keys.
//
// Unlike catalog::Ledger they are read by key, and under any snapshot, since bounds describe the rows
// that the same snapshot sees. The feed passes over their writes.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "pg/handles.hpp"

namespace kept::partitions {

class Records {
 public:
  using Visitor = FunctionRef<void(Oid owner, std::string_view key, std::string_view value)>;

  // With no snapshot, each read sees the latest committed records and this transaction's.
  explicit Records(const char* ledger, SnapshotData* snapshot = nullptr);

  [[nodiscard]] std::optional<std::string> get(Oid owner, std::string_view key) const;
  void forEach(std::optional<Oid> owner, Visitor visit) const;

  // The caller's lock on the owner orders writers. A write is seen after the next command counter.
  void put(Oid owner, std::string_view key, std::string_view value);
  void erase(Oid owner, std::optional<std::string_view> key = std::nullopt);

 private:
  void scan(std::optional<Oid> owner, std::optional<std::string_view> key,
            FunctionRef<void(HeapTupleData*)> visit) const;
  [[nodiscard]] std::string bytesAt(HeapTupleData* tuple, int attribute) const;

  pg::OpenRelation relation_;
  SnapshotData* snapshot_;
};

// A record's parts, one after another.
class Packer {
 public:
  template <class Number>
  requires std::is_arithmetic_v<Number> || std::is_enum_v<Number> Packer& operator<<(Number number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof(number));
    return *this;
  }
  Packer& operator<<(std::string_view text) {
    *this << static_cast<std::uint32_t>(text.size());
    bytes_ += text;
    return *this;
  }
  Packer& operator<<(const std::optional<std::uint64_t>& number) {
    return *this << number.has_value() << number.value_or(0);
  }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  template <class Number>
  requires std::is_arithmetic_v<Number> || std::is_enum_v<Number> Unpacker& operator>>(Number& number) {
    std::memcpy(&number, take(sizeof(number)).data(), sizeof(number));
    return *this;
  }
  Unpacker& operator>>(std::string& text) {
    std::uint32_t size = 0;
    *this >> size;
    text = take(size);
    return *this;
  }
  Unpacker& operator>>(std::optional<std::uint64_t>& number) {
    bool present = false;
    *this >> present >> number.emplace();
    if (!present) number.reset();
    return *this;
  }
  [[nodiscard]] bool done() const { return rest_.empty(); }

 private:
  std::string_view take(std::size_t size);

  std::string_view rest_;
};

std::uint64_t hashOf(std::string_view bytes);

}  // namespace kept::partitions

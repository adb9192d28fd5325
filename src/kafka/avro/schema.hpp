// An Avro schema, and the PostgreSQL type of each of its parts.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "kafka/avro/json.hpp"

namespace kept::avro {

enum class Kind {
  Null,
  Boolean,
  Int,
  Long,
  Float,
  Double,
  Bytes,
  String,
  Record,
  Enum,
  Array,
  Map,
  Union,
  Fixed
};
enum class Logical { None, Decimal, Uuid, Date, Time, Timestamp, LocalTimestamp, Duration };

struct Type;

struct Field {
  std::string name;
  const Type* type;
  std::vector<std::string> aliases{};
  std::optional<Json> fallback{};  // its default
};

struct Type {
  Kind kind = Kind::Null;
  Logical logical = Logical::None;
  std::int64_t per_second = 0;  // a time's unit
  std::int64_t precision = 0;
  std::int64_t scale = 0;
  std::size_t size = 0;  // of a fixed
  std::string name{};    // with its namespace
  std::vector<std::string> aliases{};
  std::vector<Field> fields{};
  std::vector<std::string> symbols{};
  std::optional<std::string> fallback{};  // an enum's default
  std::vector<const Type*> parts{};  // a union's branches, or the one type of an array's or a map's values

  [[nodiscard]] std::string describe() const;
  [[nodiscard]] bool nullable() const;
  [[nodiscard]] const Type& withoutNull() const;  // T for a union of T and null
  [[nodiscard]] std::string sqlType() const;
};

// Types point to each other, in circles too, so it owns them all.
class Schema {
 public:
  // From an array of definitions, each of which may use the names of those before it. The last is the schema.
  explicit Schema(const Json& definitions);
  Schema(const Schema&) = delete;
  Schema& operator=(const Schema&) = delete;

  [[nodiscard]] const Type& root() const { return *root_; }

 private:
  const Type* parse(const Json& json, const std::string& space);
  const Type* parseName(const std::string& name, const std::string& space);
  const Type* parseUnion(const Json& json, const std::string& space);
  const Type* parseNamed(Kind kind, const Json& json, std::string space);

  std::deque<Type> types_;
  std::map<std::string, const Type*> named_;
  const Type* root_ = nullptr;
};

}  // namespace kept::avro

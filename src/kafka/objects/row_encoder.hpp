// A view's rows as a sink's messages, and their Avro schemas.
#pragma once

#include "delta/engine.hpp"
#include "kafka/objects/definition.hpp"
#include "row/column_type.hpp"

namespace kept::kafka {

// For a sink's definition: the names and nullability of the view's columns, after those that it has already.
// Raises for names that Avro cannot tell apart.
avro::Json pinColumns(Oid view, avro::Json pinned, bool for_avro);
std::vector<int> keyColumnsOf(const Definition& sink);  // attribute numbers

class RowEncoder {
 public:
  explicit RowEncoder(const Definition& sink);

  // Null for JSON.
  [[nodiscard]] avro::Json keySchema() const { return schemaOf("key", key_); }
  [[nodiscard]] avro::Json valueSchema() const { return schemaOf("value", all_); }
  [[nodiscard]] bool fits(const ColumnTypes& columns) const;  // whether they still have its types

  // What to select from the view's row of this name, for the two that follow.
  [[nodiscard]] std::string selectList(const std::string& row, const ColumnTypes& columns) const;
  [[nodiscard]] std::string key(delta::Row row) const { return encode(row, key_); }
  [[nodiscard]] std::string value(delta::Row row) const { return encode(row, all_); }

  struct Field {
    std::string name;
    bool nullable;
    ColumnType declared;
    ColumnType scalar;  // below any domain and array
    bool array;
  };

 private:
  [[nodiscard]] avro::Json schemaOf(const char* name, const std::vector<std::size_t>& fields) const;
  [[nodiscard]] std::string encode(delta::Row row, const std::vector<std::size_t>& fields) const;

  bool avro_;
  std::vector<Field> fields_;
  std::vector<std::size_t> key_;
  std::vector<std::size_t> all_;
};

}  // namespace kept::kafka

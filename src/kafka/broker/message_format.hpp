// How a table's messages become its rows.
#pragma once

#include <memory>

#include "kafka/avro/decoder.hpp"
#include "kafka/broker/registry.hpp"

namespace kept::kafka {

struct TableColumn {
  std::string name;
  std::string type;
  bool not_null = false;
  bool in_key = false;
};

struct MessageParts {
  std::optional<std::string_view> key;
  std::optional<std::string_view> value;
  std::int32_t partition;
  std::int64_t offset;
  std::int64_t timestamp;  // in milliseconds; negative if it has none
};

// From a table's definition: its "format", "envelope", "schema", "key_schema" and "include".
// The value's columns come first, then those that only the key has, and then the included ones.
class MessageFormat {
 public:
  explicit MessageFormat(const avro::Json& definition);

  [[nodiscard]] const std::vector<TableColumn>& columns() const { return columns_; }
  [[nodiscard]] bool upserts() const { return upserts_; }

  // Sets `row`, and answers false for a deletion. Raises avro::BadInput, or the registry's Failure.
  bool decode(const MessageParts& message, Registry& registry, std::vector<avro::Cell>& row);

 private:
  enum class Format { Avro, Json, Text, Bytes };
  enum class Included { Key, Partition, Offset, Timestamp };

  // For one reader's schema, by the id of the writer's.
  struct Decoders {
    std::shared_ptr<const avro::Schema> reader{};
    avro::Spread spread = avro::Spread::Whole;
    std::map<std::int32_t, std::pair<std::shared_ptr<avro::Schema>, std::shared_ptr<avro::Decoder>>> by_id{};

    bool decode(std::string_view bytes, Registry& registry, avro::Cell* cells);
  };

  void addValueColumns(const avro::Json& schema);
  void addKeyColumns(const avro::Json& definition);
  void addIncluded(const std::string& part, const std::string& name, bool as_key);
  bool decodeValue(std::string_view bytes, Registry& registry, avro::Cell* cells);
  void decodeKey(std::string_view bytes, Registry& registry, std::vector<avro::Cell>& row);

  Format format_;
  bool upserts_;
  bool debezium_;
  std::vector<TableColumn> columns_;
  Decoders value_;
  Decoders whole_key_;
  Decoders key_fields_;
  std::vector<std::size_t> key_field_columns_;
  std::vector<avro::Cell> key_cells_;
  std::map<Included, std::size_t> included_;
};

}  // namespace kept::kafka

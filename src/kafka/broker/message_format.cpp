#include "kafka/broker/message_format.hpp"

#include <algorithm>

#include "kafka/avro/binary.hpp"
#include "kafka/avro/values.hpp"

namespace kept::kafka {
namespace {

constexpr std::size_t kLongestName = 63;
constexpr std::size_t kMostWriters = 1000;  // whose schemas are remembered

constexpr std::string_view kSystemColumns[] = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"};

TableColumn columnFor(std::string name, const avro::Type& type) {
  if (std::ranges::count(kSystemColumns, name) > 0) name += '_';
  std::size_t length = std::min(name.size(), kLongestName);
  while (length < name.size() && (name[length] & 0xC0) == 0x80) --length;
  return {name.substr(0, length), type.sqlType(), !type.nullable()};
}

void setPlain(avro::Cell& cell, std::string_view bytes, bool binary) {
  if (bytes.size() * (binary ? 2 : 1) > avro::kMostBytes)
    throw avro::BadInput("it is larger than " + std::to_string(avro::kMostBytes >> 20U) + " MB as text");
  if (!binary) avro::requireText(bytes);
  cell.null = false;
  cell.text = binary ? "\\x" : bytes;
  if (binary) avro::appendHex(cell.text, bytes);
}

// Kafka Connect puts the change in "payload" when it sends the schema along.
bool setAfter(avro::Cell& cell, std::string_view bytes) {
  const avro::Json whole = avro::Json::parse(bytes);
  const avro::Json& change = whole.find("payload") != nullptr ? whole["payload"] : whole;
  if (change.is(avro::Json::Kind::Null)) return false;
  if (change.find("after") == nullptr) throw avro::BadInput("it has no member \"after\"");
  cell = {false, change["after"].print()};
  return !change["after"].is(avro::Json::Kind::Null);
}

template <class Decode>
auto decodingPart(const char* part, Decode decode) {
  try {
    return decode();
  } catch (const avro::BadInput& error) {
    throw avro::BadInput(std::string("the ") + part + " cannot be decoded: " + error.what());
  }
}

}  // namespace

MessageFormat::MessageFormat(const avro::Json& definition)
    : upserts_(definition["envelope"].text() != "none"),
      debezium_(definition["envelope"].text() == "debezium") {
  const std::string& format = definition["format"].text();
  format_ = format == "avro"   ? Format::Avro
            : format == "json" ? Format::Json
            : format == "text" ? Format::Text
                               : Format::Bytes;
  addValueColumns(definition["schema"]);
  addKeyColumns(definition);
}

void MessageFormat::addValueColumns(const avro::Json& schema) {
  if (format_ != Format::Avro)
    return columns_.push_back({"data",
                               format_ == Format::Json   ? "jsonb"
                               : format_ == Format::Text ? "text"
                                                         : "bytea",
                               upserts_});
  value_.reader = std::make_shared<avro::Schema>(schema);
  const avro::Type& root = value_.reader->root();
  if (debezium_ || root.kind == avro::Kind::Record)
    value_.spread = debezium_ ? avro::Spread::After : avro::Spread::Fields;
  const avro::Type* record = avro::recordOf(root, value_.spread);
  if (record == nullptr) return columns_.push_back(columnFor("data", root));
  for (const avro::Field& field : record->fields) columns_.push_back(columnFor(field.name, *field.type));
}

// A field of the key that the value has too is one column, with the key's type.
void MessageFormat::addKeyColumns(const avro::Json& definition) {
  if (const avro::Json* schema = definition.find("key_schema"))
    whole_key_.reader = std::make_shared<avro::Schema>(*schema);
  const bool by_fields = upserts_ && whole_key_.reader && !whole_key_.reader->root().fields.empty();
  if (by_fields) {
    key_fields_ = {whole_key_.reader, avro::Spread::Fields};
    for (const avro::Field& field : key_fields_.reader->root().fields) {
      TableColumn column = columnFor(field.name, *field.type);
      column.not_null = column.in_key = true;
      const auto same = std::ranges::find(columns_, column.name, &TableColumn::name);
      key_field_columns_.push_back(same - columns_.begin());
      (same != columns_.end() ? *same : columns_.emplace_back()) = column;
    }
    key_cells_.resize(key_field_columns_.size());
  }
  const avro::Json& include = definition["include"];
  const bool by_whole = upserts_ && !by_fields;
  if (by_whole && include.find("key") == nullptr) addIncluded("key", "key", true);
  for (std::size_t i = 0; i < include.items.size(); ++i)
    addIncluded(include.names.at(i), include.items[i].text(), by_whole);
}

void MessageFormat::addIncluded(const std::string& part, const std::string& name, bool as_key) {
  const auto add = [&](Included which, TableColumn column) {
    included_[which] = columns_.size();
    columns_.push_back(std::move(column));
  };
  if (part == "partition") return add(Included::Partition, {name, "int4", true});
  if (part == "offset") return add(Included::Offset, {name, "int8", true});
  if (part == "timestamp") return add(Included::Timestamp, {name, "timestamptz"});
  const char* plain = format_ == Format::Bytes ? "bytea" : "text";
  add(Included::Key, {name, whole_key_.reader ? whole_key_.reader->root().sqlType() : plain, as_key, as_key});
}

bool MessageFormat::Decoders::decode(std::string_view bytes, Registry& registry, avro::Cell* cells) {
  const std::int32_t id = takeSchemaHeader(bytes);
  auto known = by_id.find(id);
  if (known == by_id.end()) {
    const std::optional<RegisteredSchema> found = registry.find(id);
    if (!found) throw avro::BadInput("the registry has no schema with id " + std::to_string(id));
    if (by_id.size() >= kMostWriters) by_id.clear();
    const auto writer = std::make_shared<avro::Schema>(found->definitions);
    known =
        by_id.try_emplace(id, writer, std::make_shared<avro::Decoder>(writer->root(), reader->root(), spread))
            .first;
  }
  // Confluent's format has a value of plain bytes without its length.
  std::string with_length;
  if (const avro::Type& writer = known->second.first->root();
      writer.kind == avro::Kind::Bytes && writer.logical == avro::Logical::None) {
    avro::writeBytes(with_length, bytes);
    bytes = with_length;
  }
  try {
    return known->second.second->decode(bytes, cells);
  } catch (const avro::BadInput& error) {
    throw avro::BadInput(std::string(error.what()) + " (schema id " + std::to_string(id) + ')');
  }
}

bool MessageFormat::decodeValue(std::string_view bytes, Registry& registry, avro::Cell* cells) {
  if (format_ == Format::Avro) return value_.decode(bytes, registry, cells);
  if (debezium_) return setAfter(cells[0], bytes);
  setPlain(cells[0], bytes, format_ == Format::Bytes);
  return true;
}

void MessageFormat::decodeKey(std::string_view bytes, Registry& registry, std::vector<avro::Cell>& row) {
  if (key_fields_.reader) key_fields_.decode(bytes, registry, key_cells_.data());
  for (std::size_t i = 0; i < key_cells_.size(); ++i) {
    const std::size_t shared = key_field_columns_[i];
    if (!row[shared].null && !key_cells_[i].null && row[shared].text != key_cells_[i].text)
      throw avro::BadInput("its field " + columns_[shared].name +
                           " differs from the value's field of that name");
    row[shared] = key_cells_[i];
  }
  const auto column = included_.find(Included::Key);
  if (column == included_.end()) return;
  if (!whole_key_.reader) return setPlain(row[column->second], bytes, format_ == Format::Bytes);
  whole_key_.decode(bytes, registry, &row[column->second]);
}

bool MessageFormat::decode(const MessageParts& message, Registry& registry, std::vector<avro::Cell>& row) {
  row.resize(columns_.size());
  for (avro::Cell& cell : row) cell.null = true;
  if (upserts_ && !message.key)
    throw avro::BadInput("the message has no key, which its table's envelope needs");
  if (!upserts_ && !message.value && format_ == Format::Avro)
    throw avro::BadInput("the message is a tombstone, which only ENVELOPE UPSERT or DEBEZIUM can apply");
  const bool present = message.value && decodingPart("value", [&] {
                         return decodeValue(*message.value, registry, row.data());
                       });
  if (message.key) decodingPart("key", [&] { decodeKey(*message.key, registry, row); });
  for (const auto& [part, column] : included_) {
    if (part == Included::Key || (part == Included::Timestamp && message.timestamp < 0)) continue;
    avro::Cell& cell = row[column];
    cell.null = false;
    cell.text.clear();
    part == Included::Timestamp
        ? avro::appendTimestamp(cell.text, message.timestamp, 1000, true)
        : avro::appendInteger(cell.text, part == Included::Offset ? message.offset : message.partition);
  }
  return present || !upserts_;
}

}  // namespace kept::kafka

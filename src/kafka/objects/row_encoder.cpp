#include "kafka/objects/row_encoder.hpp"

#include "catalog/columns.hpp"
#include "catalog/declaration/declaration.hpp"
#include "catalog/tables/system_table.hpp"
#include "kafka/avro/binary.hpp"
#include "kafka/avro/values.hpp"
#include "kafka/objects/sql.hpp"
#include "pg/names.hpp"
#include "row/packer.hpp"

#include "pg/values/printing.hpp"

extern "C" {
#include "common/int.h"
#include "utils/date.h"
}

namespace kept::kafka {
namespace {

using avro::Json;

constexpr std::int64_t kDaysBefore2000 = POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE;

std::string avroName(std::string name) {
  std::ranges::replace_if(
      name, [](char letter) { return IS_HIGHBIT_SET(letter) || isalnum(letter) == 0; }, '_');
  return isdigit(name[0]) != 0 ? '_' + name : name;
}

// Nothing where Avro's decimal cannot hold each of the type's numbers.
std::optional<std::pair<int, int>> precisionAndScale(const ColumnType& type) {
  if (type.type != NUMERICOID || type.modifier < VARHDRSZ) return std::nullopt;
  const int precision = (type.modifier - VARHDRSZ) >> 16;
  const int scale = (type.modifier - VARHDRSZ) & 0x7FF;  // above the precision if it is negative
  return scale <= precision ? std::optional(std::pair(precision, scale)) : std::nullopt;
}

Json logicalSchema(const char* type, const char* name) {
  return Json::object({{"type", Json::string(type)}, {"logicalType", Json::string(name)}});
}

Json scalarSchema(const ColumnType& type) {
  switch (type.type) {
    case BOOLOID:
      return Json::string("boolean");
    case INT2OID:
    case INT4OID:
      return Json::string("int");
    case INT8OID:
      return Json::string("long");
    case FLOAT4OID:
      return Json::string("float");
    case FLOAT8OID:
      return Json::string("double");
    case BYTEAOID:
      return Json::string("bytes");
    case DATEOID:
      return logicalSchema("int", "date");
    case TIMEOID:
      return logicalSchema("long", "time-micros");
    case TIMESTAMPOID:
      return logicalSchema("long", "local-timestamp-micros");
    case TIMESTAMPTZOID:
      return logicalSchema("long", "timestamp-micros");
    case UUIDOID:
      return logicalSchema("string", "uuid");
    default:
      break;
  }
  const auto decimal = precisionAndScale(type);
  if (!decimal) return Json::string("string");
  Json schema = logicalSchema("bytes", "decimal");
  schema.add("precision", Json::number(decimal->first));
  schema.add("scale", Json::number(decimal->second));
  return schema;
}

Json orNull(Json schema) { return Json::array({Json::string("null"), std::move(schema)}); }

std::int64_t sinceUnixEpoch(Datum timestamp) {
  int64 microseconds = 0;
  if (TIMESTAMP_NOT_FINITE(DatumGetTimestamp(timestamp)) ||
      pg_add_s64_overflow(DatumGetTimestamp(timestamp), kDaysBefore2000 * USECS_PER_DAY, &microseconds))
    throw avro::BadInput("a timestamp is infinite or too late");
  return microseconds;
}

void writeScalar(std::string& out, const ColumnType& type, Datum value) {
  switch (type.type) {
    case BOOLOID:
      return out.push_back(DatumGetBool(value) ? 1 : 0);
    case INT2OID:
      return avro::writeLong(out, DatumGetInt16(value));
    case INT4OID:
      return avro::writeLong(out, DatumGetInt32(value));
    case INT8OID:
    case TIMEOID:
      return avro::writeLong(out, DatumGetInt64(value));
    case FLOAT4OID:
      return avro::writeReal(out, DatumGetFloat4(value));
    case FLOAT8OID:
      return avro::writeReal(out, DatumGetFloat8(value));
    case BYTEAOID:
      return avro::writeBytes(out, bytesOf(value));
    case DATEOID:
      if (DATE_NOT_FINITE(DatumGetDateADT(value))) throw avro::BadInput("a date is infinite");
      return avro::writeLong(out, DatumGetDateADT(value) + kDaysBefore2000);
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
      return avro::writeLong(out, sinceUnixEpoch(value));
    default:
      break;
  }
  const std::string text = pg::printValue(type.type, value);
  avro::writeBytes(out, precisionAndScale(type) ? avro::decimalBytes(text) : toUtf8(text));
}

void writeArray(std::string& out, const ColumnType& type, Datum value) {
  ArrayType* array = pg::guard([&] { return DatumGetArrayTypeP(value); });
  if (ARR_NDIM(array) > 1) throw avro::BadInput("an array has several dimensions");
  if (ARR_NDIM(array) == 1) avro::writeLong(out, ARR_DIMS(array)[0]);
  ArrayIterator items = pg::call(array_create_iterator, array, 0, nullptr);
  for (NullableDatum item{}; array_iterate(items, &item.value, &item.isnull);) {
    avro::writeLong(out, item.isnull ? 0 : 1);
    if (!item.isnull) writeScalar(out, type, item.value);
  }
  avro::writeLong(out, 0);
}

void writeField(std::string& out, const RowEncoder::Field& field, Datum value, bool null) {
  try {
    if (null && !field.nullable) throw avro::BadInput("it is null, which the sink's schema does not allow");
    if (field.nullable) avro::writeLong(out, null ? 0 : 1);
    if (!null) (field.array ? writeArray : writeScalar)(out, field.scalar, value);
  } catch (const avro::BadInput& error) {
    pg::raise({ERRCODE_DATA_EXCEPTION,
               "column \"" + field.declared.name + "\" cannot be written as Avro: " + error.what()});
  }
}

}  // namespace

Json pinColumns(Oid view, Json pinned, bool for_avro) {
  const ColumnTypes columns = catalog::columnsOf(view);
  const std::vector<int> not_null = catalog::requireDeclaration(view).not_null;
  const bool adds = !pinned.items.empty();  // a field that is added needs a default
  for (std::size_t i = pinned.items.size(); i < columns.size(); ++i) {
    const std::string name = for_avro ? avroName(columns[i].name) : toUtf8(columns[i].name);
    if (pinned.find(name) != nullptr)
      pg::raise(
          {ERRCODE_DUPLICATE_COLUMN,
           "column \"" + columns[i].name + "\" would have the same name as another in the sink's messages",
           "An Avro name has only ASCII letters, digits and underscores.", "Rename the column."});
    pinned.add(name,
               Json::string(adds || !catalog::includes(not_null, static_cast<int>(i) + 1) ? "nullable"
                                                                                          : "not null"));
  }
  return pinned;
}

std::vector<int> keyColumnsOf(const Definition& sink) {
  return catalog::mapped(sink.json["key"].items,
                         [](const Json& number) { return static_cast<int>(number.integer()); });
}

RowEncoder::RowEncoder(const Definition& sink) : avro_(sink.json["format"].scalar == "avro") {
  const ColumnTypes columns = catalog::columnsOf(sink.relation);
  const Json& pinned = sink.json["columns"];
  for (std::size_t i = 0; i < pinned.items.size(); ++i) {
    ColumnType scalar = columns.at(i);
    scalar.type = pg::call(getBaseTypeAndTypmod, scalar.type, &scalar.modifier);
    const Oid element = pg::call(get_element_type, scalar.type);
    if (OidIsValid(element)) scalar.type = pg::call(getBaseTypeAndTypmod, element, &scalar.modifier);
    fields_.push_back(
        {pinned.names.at(i), pinned.items[i].scalar == "nullable", columns[i], scalar, OidIsValid(element)});
    all_.push_back(i);
  }
  for (const int number : keyColumnsOf(sink)) key_.push_back(all_.at(number - 1));
}

bool RowEncoder::fits(const ColumnTypes& columns) const {
  return std::ranges::all_of(all_, [&](std::size_t i) {
    return i < columns.size() && columns[i].type == fields_[i].declared.type &&
           columns[i].modifier == fields_[i].declared.modifier;
  });
}

Json RowEncoder::schemaOf(const char* name, const std::vector<std::size_t>& fields) const {
  if (!avro_) return {};
  Json list = Json::array();
  for (const std::size_t i : fields) {
    const Field& field = fields_[i];
    Json type = scalarSchema(field.scalar);
    if (field.array) type = Json::object({{"type", Json::string("array")}, {"items", orNull(type)}});
    list.items.push_back(
        Json::object({{"name", Json::string(field.name)}, {"type", field.nullable ? orNull(type) : type}}));
    if (field.nullable) list.items.back().add("default", {});
  }
  return Json::object({{"type", Json::string("record")},
                       {"name", Json::string(name)},
                       {"namespace", Json::string("pg_kept")},
                       {"fields", list}});
}

std::string RowEncoder::selectList(const std::string& row, const ColumnTypes& columns) const {
  return pg::join(catalog::mapped(all_, [&](std::size_t i) {
    const std::string column = row + '.' + pg::quoteIdentifier(columns.at(i).name);
    return avro_ ? column : "to_json(" + column + ")::text";
  }));
}

std::string RowEncoder::encode(delta::Row row, const std::vector<std::size_t>& fields) const {
  std::string out;
  for (const std::size_t i : fields) {
    if (avro_) {
      writeField(out, fields_[i], row.values[i], row.nulls[i]);
      continue;
    }
    out += out.empty() ? '{' : ',';
    avro::appendQuoted(out, fields_[i].name);
    out += ':' + (row.nulls[i] ? "null" : toUtf8(catalog::textOf(row.values[i])));
  }
  return avro_ ? out : out + '}';
}

}  // namespace kept::kafka

#include "kafka/avro/schema.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "kafka/avro/error.hpp"

namespace kept::avro {
namespace {

constexpr std::array<std::string_view, 14> kKindNames = {"null",   "boolean", "int",    "long",   "float",
                                                         "double", "bytes",   "string", "record", "enum",
                                                         "array",  "map",     "union",  "fixed"};
constexpr std::int64_t kLargestPrecision = 1000;  // that a numeric column can state

struct LogicalName {
  std::string_view name;
  Kind kind;
  Logical logical;
  std::int64_t per_second = 0;
  std::size_t size = 0;
};

constexpr LogicalName kLogicalNames[] = {
    {"uuid", Kind::String, Logical::Uuid},
    {"uuid", Kind::Fixed, Logical::Uuid, 0, 16},
    {"duration", Kind::Fixed, Logical::Duration, 0, 12},
    {"date", Kind::Int, Logical::Date},
    {"time-millis", Kind::Int, Logical::Time, 1000},
    {"time-micros", Kind::Long, Logical::Time, 1'000'000},
    {"timestamp-millis", Kind::Long, Logical::Timestamp, 1000},
    {"timestamp-micros", Kind::Long, Logical::Timestamp, 1'000'000},
    {"timestamp-nanos", Kind::Long, Logical::Timestamp, 1'000'000'000},
    {"local-timestamp-millis", Kind::Long, Logical::LocalTimestamp, 1000},
    {"local-timestamp-micros", Kind::Long, Logical::LocalTimestamp, 1'000'000},
    {"local-timestamp-nanos", Kind::Long, Logical::LocalTimestamp, 1'000'000'000}};

std::optional<Kind> kindNamed(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name == "error" ? "record" : name);
  if (found == kKindNames.end() || name == "union") return std::nullopt;
  return static_cast<Kind>(found - kKindNames.begin());
}

void readDecimal(const Json& json, Type& type) {
  const auto whole = [](const Json& value) -> std::int64_t {
    const bool small = value.is(Json::Kind::Number) && value.scalar.size() < 5 &&
                       value.scalar.find_first_not_of("0123456789") == std::string::npos;
    return small ? value.integer() : -1;
  };
  const std::int64_t precision = whole(json["precision"]);
  const std::int64_t scale = json.find("scale") != nullptr ? whole(json["scale"]) : 0;
  if (precision < 1 || scale < 0 || scale > precision) return;
  type.logical = Logical::Decimal;
  type.precision = precision;
  type.scale = scale;
}

// The specification has one that is unknown or invalid ignored.
void readLogicalType(const Json& json, Type& type) {
  const std::string& name = json["logicalType"].scalar;
  if (name == "decimal" && (type.kind == Kind::Bytes || type.kind == Kind::Fixed))
    return readDecimal(json, type);
  for (const LogicalName& known : kLogicalNames) {
    if (known.name != name || known.kind != type.kind || known.size != type.size) continue;
    type.logical = known.logical;
    type.per_second = known.per_second;
  }
}

const std::string& nameIn(const Json& json) {
  requireText(json.text());
  if (json.text().empty()) throw BadInput("a name is empty");
  return json.text();
}

std::vector<std::string> namesIn(const Json& json) {
  std::vector<std::string> names;
  for (const Json& item : json.items) names.push_back(nameIn(item));
  return names;
}

std::string fullName(const std::string& name, const std::string& space) {
  return space.empty() || name.find('.') != std::string::npos ? name : space + '.' + name;
}

const Json& required(const Json& json, const char* member, std::optional<Json::Kind> kind = std::nullopt) {
  const Json* found = json.find(member);
  if (found == nullptr || (kind && !found->is(*kind)))
    throw BadInput(std::string("a type lacks \"") + member + '"');
  return *found;
}

// Empty for a type that is no scalar.
std::string scalarSqlType(const Type& type) {
  constexpr const char* kOfLogical[] = {"",     "numeric",     "uuid",      "date",
                                        "time", "timestamptz", "timestamp", "interval"};
  constexpr const char* kOfKind[] = {"text", "bool", "int4", "int8", "float4", "float8", "bytea",
                                     "text", "",     "text", "",     "",       "",       "bytea"};
  if (type.logical == Logical::Decimal && type.precision <= kLargestPrecision)
    return "numeric(" + std::to_string(type.precision) + ',' + std::to_string(type.scale) + ')';
  return type.logical != Logical::None ? kOfLogical[static_cast<int>(type.logical)]
                                       : kOfKind[static_cast<int>(type.kind)];
}

}  // namespace

std::string Type::describe() const {
  const std::string plain =
      std::string(kKindNames[static_cast<int>(kind)]) + (name.empty() ? "" : ' ' + name);
  return logical == Logical::None ? plain : plain + " for " + scalarSqlType(*this);
}

bool Type::nullable() const {
  return kind == Kind::Null ||
         (kind == Kind::Union && std::ranges::count(parts, Kind::Null, &Type::kind) > 0);
}

const Type& Type::withoutNull() const {
  if (kind != Kind::Union || parts.size() != (nullable() ? 2U : 1U)) return *this;
  return *parts[parts[0]->kind == Kind::Null ? 1 : 0];
}

std::string Type::sqlType() const {
  const Type& type = withoutNull();
  const bool array = type.kind == Kind::Array;
  const std::string scalar = scalarSqlType(array ? type.parts[0]->withoutNull() : type);
  return scalar.empty() ? "jsonb" : array ? scalar + "[]" : scalar;
}

Schema::Schema(const Json& definitions) {
  for (const Json& definition : definitions.items) root_ = parse(definition, "");
  if (root_ == nullptr) throw BadInput("there is no schema");
}

const Type* Schema::parse(const Json& json, const std::string& space) {
  if (json.is(Json::Kind::String)) return parseName(json.text(), space);
  if (json.is(Json::Kind::Array)) return parseUnion(json, space);
  const Json& inner = required(json, "type");
  const std::optional<Kind> kind = kindNamed(inner.scalar);
  if (!kind) return parse(inner, space);
  if (kind == Kind::Record || kind == Kind::Enum || kind == Kind::Fixed)
    return parseNamed(*kind, json, space);
  Type& type = types_.emplace_back(Type{*kind});
  if (kind == Kind::Array || kind == Kind::Map)
    type.parts = {parse(required(json, kind == Kind::Array ? "items" : "values"), space)};
  readLogicalType(json, type);
  return &type;
}

const Type* Schema::parseName(const std::string& name, const std::string& space) {
  if (const auto kind = kindNamed(name); kind && *kind <= Kind::String)
    return &types_.emplace_back(Type{*kind});
  for (const std::string& candidate : {fullName(name, space), name}) {
    if (const auto found = named_.find(candidate); found != named_.end()) return found->second;
  }
  throw BadInput("type \"" + name + "\" is not defined");
}

const Type* Schema::parseUnion(const Json& json, const std::string& space) {
  Type& type = types_.emplace_back(Type{Kind::Union});
  std::set<std::pair<Kind, std::string>> seen;
  for (const Json& item : json.items) {
    const Type* branch = type.parts.emplace_back(parse(item, space));
    if (branch->kind == Kind::Union) throw BadInput("a union holds a union");
    if (!seen.emplace(branch->kind, branch->name).second)
      throw BadInput("a union holds " + branch->describe() + " twice");
  }
  return &type;
}

const Type* Schema::parseNamed(Kind kind, const Json& json, std::string space) {
  if (json["namespace"].is(Json::Kind::String)) space = json["namespace"].text();
  Type& type = types_.emplace_back(Type{kind});
  type.name = fullName(nameIn(required(json, "name")), space);
  const std::size_t dot = type.name.rfind('.');
  space = type.name.substr(0, dot == std::string::npos ? 0 : dot);
  type.aliases = namesIn(json["aliases"]);
  named_[type.name] = &type;  // two references may each define it
  if (kind == Kind::Fixed) {
    const std::int64_t size = required(json, "size").integer();
    if (size < 0) throw BadInput(type.describe() + " has a negative size");
    type.size = size;
    readLogicalType(json, type);
  } else if (kind == Kind::Enum) {
    type.symbols = namesIn(required(json, "symbols", Json::Kind::Array));
    if (std::ranges::count(type.symbols, json["default"].scalar) > 0) type.fallback = json["default"].scalar;
  } else {
    std::set<std::string> seen;
    for (const Json& item : required(json, "fields", Json::Kind::Array).items) {
      Field field{nameIn(required(item, "name")), parse(required(item, "type"), space),
                  namesIn(item["aliases"])};
      if (!seen.insert(field.name).second) throw BadInput(type.describe() + " has two fields " + field.name);
      if (const Json* fallback = item.find("default")) field.fallback = *fallback;
      type.fields.push_back(std::move(field));
    }
  }
  return &type;
}

}  // namespace kept::avro

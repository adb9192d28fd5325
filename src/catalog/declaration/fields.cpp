#include "catalog/declaration/fields.hpp"

#include <charconv>
#include <set>

#include "catalog/declaration/json.hpp"
#include "pg/postgres.hpp"

namespace kept::catalog {
namespace {

constexpr int kLargestId = 1'000'000'000;

[[noreturn]] void refuseFields(const std::string& message) {
  pg::raise({ERRCODE_INVALID_TABLE_DEFINITION, message});
}

Field decodeField(const Json& object) {
  Field field;
  for (const auto& [name, value] : object.members()) {
    if (name == "id") {
      field.id = value.integer();
    } else if (name == "expression") {
      field.expression = value.text();
    } else if (name == "collation") {
      field.collation = value.text();
    } else if (name == "requested") {
      field.requested = value.boolean();
    } else {
      refuseFields("a field has no member \"" + name + '"');
    }
  }
  return field;
}

void checkIds(const Fields& fields) {
  std::set<int> ids;
  if (fields.last_id < 0 || fields.last_id > kLargestId) refuseFields("the last field id is out of range");
  for (const Field& field : fields.list) {
    if (field.id < 1 || field.id > fields.last_id || !ids.insert(field.id).second)
      refuseFields("field ids must be distinct, and between 1 and the last");
  }
  for (const int id : fields.partition_by) {
    if (!ids.contains(id)) refuseFields("\"partition_by\" names no field " + std::to_string(id));
  }
}

}  // namespace

int Field::column() const {
  if (!collation.empty() || !expression.starts_with('$')) return 0;
  int number = 0;
  const char* end = expression.data() + expression.size();
  return std::from_chars(expression.data() + 1, end, number).ptr == end ? number : 0;
}

void Fields::addColumns(std::size_t count) {
  for (std::size_t number = 1; number <= count; ++number) findOrAdd('$' + std::to_string(number), "");
}

Field& Fields::findOrAdd(const std::string& expression, const std::string& collation) {
  for (Field& field : list) {
    if (field.expression == expression && field.collation == collation) return field;
  }
  return list.emplace_back(Field{++last_id, expression, collation});
}

bool Fields::partitionsBy(int id) const { return std::ranges::count(partition_by, id) > 0; }

std::string encodeFields(const Fields& fields) {
  std::vector<std::string> items;
  for (const Field& field : fields.list) {
    std::vector<std::pair<std::string, std::string>> members{{"id", std::to_string(field.id)},
                                                             {"expression", jsonText(field.expression)}};
    if (!field.collation.empty()) members.emplace_back("collation", jsonText(field.collation));
    if (field.requested) members.emplace_back("requested", "true");
    items.push_back(jsonObject(members));
  }
  std::vector<std::string> ids(fields.partition_by.size());
  std::ranges::transform(fields.partition_by, ids.begin(), [](int id) { return std::to_string(id); });
  return jsonObject({{"last", std::to_string(fields.last_id)},
                     {"partition_by", jsonArray(ids)},
                     {"list", jsonArray(items)}});
}

Fields decodeFields(const Json& object) {
  Fields fields;
  for (const auto& [name, value] : object.members()) {
    if (name == "last") {
      fields.last_id = value.integer();
    } else if (name == "partition_by") {
      for (const Json& id : value.items()) fields.partition_by.push_back(id.integer());
    } else if (name == "list") {
      for (const Json& field : value.items()) fields.list.push_back(decodeField(field));
    } else {
      refuseFields("\"fields\" has no member \"" + name + '"');
    }
  }
  checkIds(fields);
  return fields;
}

}  // namespace kept::catalog

#include "catalog/declaration/json.hpp"

#include "catalog/columns.hpp"
#include "pg/names.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "utils/json.h"
#include "utils/jsonb.h"
}

namespace kept::catalog {

Datum jsonbDatum(const std::string& json) {
  return pg::guard([&] { return DirectFunctionCall1(jsonb_in, CStringGetDatum(json.c_str())); });
}

Json Json::parse(const std::string& text) {
  auto* value = pg::allocate<JsonbValue>();
  auto* parsed = pg::as<Jsonb>(DatumGetPointer(jsonbDatum(text)));
  if (!pg::call(JsonbExtractScalar, &parsed->root, value)) JsonbToJsonbValue(parsed, value);
  return {value, "the whole value"};
}

void Json::expect(bool satisfied, const char* kind) const {
  if (!satisfied) pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, name_ + " must be " + kind});
}

std::string Json::text() const {
  expect(value_->type == jbvString, "a string");
  return {value_->val.string.val, static_cast<std::size_t>(value_->val.string.len)};
}

bool Json::boolean() const {
  expect(value_->type == jbvBool, "true or false");
  return value_->val.boolean;
}

int Json::integer() const {
  expect(value_->type == jbvNumeric, "a number");
  return pg::guard(
      [&] { return DatumGetInt32(DirectFunctionCall1(numeric_int4, NumericGetDatum(value_->val.numeric))); });
}

// An array's items, or an object's keys and values in turn.
std::vector<JsonbValue*> Json::children() const {
  std::vector<JsonbValue*> found;
  JsonbIterator* iterator = pg::call(JsonbIteratorInit, value_->val.binary.data);
  for (;;) {
    auto* child = pg::allocate<JsonbValue>();
    const JsonbIteratorToken token = pg::call(JsonbIteratorNext, &iterator, child, true);
    if (token == WJB_DONE) return found;
    if (token == WJB_KEY || token == WJB_VALUE || token == WJB_ELEM) found.push_back(child);
  }
}

std::vector<Json> Json::items() const {
  expect(value_->type == jbvBinary && JsonContainerIsArray(value_->val.binary.data), "an array");
  return mapped(children(), [&](JsonbValue* child) { return Json(child, "an item of " + name_); });
}

std::vector<std::pair<std::string, Json>> Json::members() const {
  expect(value_->type == jbvBinary && JsonContainerIsObject(value_->val.binary.data), "an object");
  const std::vector<JsonbValue*> parts = children();
  std::vector<std::pair<std::string, Json>> found;
  for (std::size_t i = 0; i < parts.size(); i += 2) {
    const std::string key = Json(parts[i], name_).text();
    found.emplace_back(key, Json(parts[i + 1], '"' + key + '"'));
  }
  return found;
}

void Json::read(const std::string& what, Readers readers) const {
  const auto refuse = [&](const std::string& name) {
    pg::raise({ERRCODE_INVALID_TABLE_DEFINITION, what + " has no member \"" + name + '"'});
  };
  for (const auto& [name, value] : members()) {
    const auto* reader = std::ranges::find(readers, name, &Readers::value_type::first);
    if (reader == readers.end()) return refuse(name);
    reader->second(value);
  }
}

std::string jsonText(const std::string& text) {
  return pg::guard([&] {
    StringInfo buffer = makeStringInfo();
    escape_json(buffer, text.c_str());
    return buffer->data;
  });
}

std::string jsonTexts(const std::vector<std::string>& texts) { return jsonArray(mapped(texts, jsonText)); }

std::string jsonArray(const std::vector<std::string>& values) { return '[' + pg::join(values) + ']'; }

std::string jsonObject(const std::vector<std::pair<std::string, std::string>>& members) {
  const auto print = [](const auto& member) { return jsonText(member.first) + ": " + member.second; };
  return '{' + pg::join(mapped(members, print)) + '}';
}

}  // namespace kept::catalog

#include "catalog/declaration/label.hpp"

#include <set>

#include "catalog/declaration/bindings.hpp"
#include "catalog/declaration/json.hpp"
#include "catalog/declaration/options.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

namespace kept::catalog {
namespace {

constexpr int kLargestId = 1'000'000'000;
constexpr int kFormat = 1;

using Members = std::vector<std::pair<std::string, std::string>>;

[[noreturn]] void refuse(const std::string& message) {
  pg::raise({ERRCODE_INVALID_TABLE_DEFINITION, message});
}

template <class Pairs>
std::string encodeTexts(const Pairs& pairs) {
  Members members;
  for (const auto& [name, value] : pairs) members.emplace_back(name, jsonText(value));
  return jsonObject(members);
}

std::string encodeKey(const DeclaredKey& key, const ColumnTypes& columns) {
  Members members{{"columns", jsonTexts(columnNames(columns, key.columns))}};
  if (key.primary) members.emplace_back("primary", "true");
  if (!key.name.empty()) members.emplace_back("name", jsonText(key.name));
  return jsonObject(members);
}

std::string encodeSink(const DeclaredSink& sink, const ColumnTypes& columns) {
  Members members{{"name", jsonText(sink.name)},
                  {"target", jsonText(sink.target)},
                  {"columns", jsonTexts(sink.columns)},
                  {"key", jsonTexts(columnNames(columns, sink.key))},
                  {"enforced", sink.enforced ? "true" : "false"}};
  if (!sink.final.empty()) members.emplace_back("final", jsonText(sink.final));
  return jsonObject(members);
}

std::string encodeField(const Field& field) {
  Members members{{"id", std::to_string(field.id)}, {"expression", jsonText(field.expression)}};
  if (!field.collation.empty()) members.emplace_back("collation", jsonText(field.collation));
  if (field.requested) members.emplace_back("requested", "true");
  return jsonObject(members);
}

std::string encodeFields(const Fields& fields) {
  return jsonObject(
      {{"last", std::to_string(fields.last_id)},
       {"partition_by", jsonArray(mapped(fields.partition_by, [](int id) { return std::to_string(id); }))},
       {"list", jsonArray(mapped(fields.list, encodeField))}});
}

Field decodeField(const Json& object) {
  Field field;
  object.read("a field", {{"id", [&](const Json& value) { field.id = value.integer(); }},
                          {"expression", [&](const Json& value) { field.expression = value.text(); }},
                          {"collation", [&](const Json& value) { field.collation = value.text(); }},
                          {"requested", [&](const Json& value) { field.requested = value.boolean(); }}});
  return field;
}

Fields decodeFields(const Json& object) {
  Fields fields;
  object.read(
      "\"fields\"",
      {{"last", [&](const Json& value) { fields.last_id = value.integer(); }},
       {"partition_by", [&](const Json& ids) { fields.partition_by = mapped(ids.items(), &Json::integer); }},
       {"list", [&](const Json& list) { fields.list = mapped(list.items(), decodeField); }}});
  std::set<int> ids;
  if (fields.last_id < 0 || fields.last_id > kLargestId) refuse("the last field id is out of range");
  for (const Field& field : fields.list) {
    if (field.id < 1 || field.id > fields.last_id || !ids.insert(field.id).second)
      refuse("field ids must be distinct, and between 1 and the last");
  }
  for (const int id : fields.partition_by) {
    if (!ids.contains(id)) refuse("\"partition_by\" names no field " + std::to_string(id));
  }
  return fields;
}

std::vector<int> decodeColumns(const Json& names, const ColumnTypes& columns) {
  return mapped(names.items(), [&](const Json& name) { return columnNumber(columns, name.text()); });
}

DeclaredKey decodeKey(const Json& object, const ColumnTypes& columns) {
  DeclaredKey key;
  object.read("a key", {{"columns", [&](const Json& names) { key.columns = decodeColumns(names, columns); }},
                        {"primary", [&](const Json& value) { key.primary = value.boolean(); }},
                        {"name", [&](const Json& value) { key.name = value.text(); }}});
  return key;
}

DeclaredSink decodeSink(const Json& object, const ColumnTypes& columns) {
  DeclaredSink sink;
  object.read("a sink",
              {{"name", [&](const Json& value) { sink.name = value.text(); }},
               {"target", [&](const Json& value) { sink.target = value.text(); }},
               {"columns", [&](const Json& names) { sink.columns = mapped(names.items(), &Json::text); }},
               {"key", [&](const Json& names) { sink.key = decodeColumns(names, columns); }},
               {"enforced", [&](const Json& value) { sink.enforced = value.boolean(); }},
               {"final", [&](const Json& value) { sink.final = value.text(); }}});
  if (sink.name.empty() || sink.name.size() >= NAMEDATALEN) refuse("a sink needs a name of 1 to 63 bytes");
  if (!isRelationName(sink.target)) refuse("a sink needs a table's name as its target");
  if (sink.key.empty() || sink.key.size() > INDEX_MAX_KEYS || asSet(sink.key).size() != sink.key.size())
    refuse("a sink's key must have 1 to " + std::to_string(INDEX_MAX_KEYS) + " different columns");
  if (sink.columns.size() > columns.size() ||
      std::cmp_greater(std::ranges::max(sink.key), sink.columns.size()))
    refuse("a sink's columns must be the view's first ones, with its key among them");
  return sink;
}

Declaration decode(const std::string& label, const ColumnTypes& columns) {
  const Json object = Json::parse(label);
  const auto members = object.members();
  const auto format =
      std::ranges::find_if(members, [](const auto& member) { return member.first == "format"; });
  if (format == members.end() || format->second.integer() != kFormat)
    refuse("this version of pg_kept reads only \"format\": " + std::to_string(kFormat));
  Declaration view;
  const auto schema = [&](const Json& value) {
    view.declared = true;
    view.frozen = value.text() == "frozen";
    if (!view.frozen && value.text() != "declared") refuse(R"("schema" must be "declared" or "frozen")");
  };
  const auto each = [&](const Json& list, auto decodeItem) {
    return mapped(list.items(), [&](const Json& item) { return decodeItem(item, columns); });
  };
  const auto setEach = [&](const Json& texts, auto set) {
    for (const auto& [name, value] : texts.members()) set(view, name, value.text());
  };
  object.read("a label",
              {{"format", [](const Json& /*checked*/) {}},
               {"schema", schema},
               {"not_null", [&](const Json& names) { view.not_null = asSet(decodeColumns(names, columns)); }},
               {"keys", [&](const Json& list) { view.keys = each(list, decodeKey); }},
               {"sinks", [&](const Json& list) { view.sinks = each(list, decodeSink); }},
               {"options", [&](const Json& texts) { setEach(texts, setOption); }},
               {"settings", [&](const Json& texts) { setEach(texts, pinSetting); }},
               {"fields", [&](const Json& value) { view.fields = decodeFields(value); }},
               {"populated", [&](const Json& value) { view.populated = value.boolean(); }}});
  checkKeys(view, columns);
  return view;
}

void checkKey(const DeclaredKey& key, const Declaration& declaration, const ColumnTypes& columns) {
  if (key.columns.empty() || key.columns.size() > INDEX_MAX_KEYS)
    refuse("a key must have 1 to " + std::to_string(INDEX_MAX_KEYS) + " columns");
  if (key.name.size() >= NAMEDATALEN) refuse("the name of a key is too long");
  if (asSet(key.columns).size() != key.columns.size())
    pg::raise({ERRCODE_DUPLICATE_COLUMN,
               "a column appears twice in key (" + columnList(columns, key.columns) + ')'});
  for (const int number : key.columns) {
    if (key.primary && !includes(declaration.not_null, number))
      refuse("column \"" + columns[number - 1].name + "\" of the primary key must be NOT NULL");
  }
}

}  // namespace

std::string encodeLabel(const Declaration& declaration, const ColumnTypes& columns) {
  Members members{{"format", std::to_string(kFormat)}};
  if (declaration.declared)
    members.emplace_back("schema", jsonText(declaration.frozen ? "frozen" : "declared"));
  if (!declaration.not_null.empty())
    members.emplace_back("not_null", jsonTexts(columnNames(columns, declaration.not_null)));
  const auto add = [&](const char* name, const auto& items, auto encode) {
    if (!items.empty())
      members.emplace_back(name,
                           jsonArray(mapped(items, [&](const auto& item) { return encode(item, columns); })));
  };
  add("keys", declaration.keys, encodeKey);
  if (!declaration.options.empty()) members.emplace_back("options", encodeTexts(declaration.options));
  if (declaration.fields.last_id > 0) members.emplace_back("fields", encodeFields(declaration.fields));
  add("sinks", declaration.sinks, encodeSink);
  if (declaration.populated) members.emplace_back("populated", "true");
  members.emplace_back("settings", encodeTexts(declaration.settings));
  return jsonObject(members);
}

Declaration decodeLabel(const std::string& label, Oid view, const ColumnTypes& columns) {
  const std::string name = pg::quotedRelationName(view);
  try {
    return decode(label, columns);
  } catch (const pg::Error& error) {
    if (error.transient() || error.code() == ERRCODE_OUT_OF_MEMORY) throw;
    const pg::Report cause = error.report();
    pg::raise(
        {ERRCODE_INVALID_PARAMETER_VALUE,
         "invalid kept label for materialized view " + name + ": " + cause.message, cause.detail,
         cause.hint.empty() ? "ALTER MATERIALIZED VIEW ... SET (kept....) writes the label." : cause.hint});
  }
}

void checkKeys(const Declaration& declaration, const ColumnTypes& columns) {
  const auto& keys = declaration.keys;
  if (!declaration.declared && !keys.empty()) refuse("only a declared schema has keys");
  if (std::ranges::count(keys, true, &DeclaredKey::primary) > 1)
    refuse("multiple primary keys are not allowed");
  for (auto key = keys.begin(); key != keys.end(); ++key) {
    checkKey(*key, declaration, columns);
    for (auto earlier = keys.begin(); earlier != key; ++earlier) {
      if (asSet(earlier->columns) == asSet(key->columns))
        refuse("key (" + columnList(columns, key->columns) + ") is given twice");
      if (!key->name.empty() && key->name == earlier->name)
        pg::raise({ERRCODE_DUPLICATE_OBJECT, "two keys are named \"" + key->name + '"'});
    }
  }
}

}  // namespace kept::catalog

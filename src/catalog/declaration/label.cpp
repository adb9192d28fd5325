#include "catalog/declaration/label.hpp"

#include "catalog/declaration/bindings.hpp"
#include "catalog/declaration/json.hpp"
#include "catalog/declaration/options.hpp"
#include "pg/names.hpp"
#include "pg/postgres.hpp"

namespace kept::catalog {
namespace {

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

std::string encodeKeys(const std::vector<DeclaredKey>& keys, const Columns& columns) {
  std::vector<std::string> items;
  for (const DeclaredKey& key : keys) {
    Members members{{"columns", jsonTexts(columnNames(columns, key.columns))}};
    if (key.primary) members.emplace_back("primary", "true");
    if (!key.name.empty()) members.emplace_back("name", jsonText(key.name));
    items.push_back(jsonObject(members));
  }
  return jsonArray(items);
}

std::string encodeSinks(const std::vector<DeclaredSink>& sinks, const Columns& columns) {
  std::vector<std::string> items;
  items.reserve(sinks.size());
  for (const DeclaredSink& sink : sinks) {
    items.push_back(jsonObject({{"name", jsonText(sink.name)},
                                {"target", jsonText(sink.target)},
                                {"columns", jsonTexts(sink.columns)},
                                {"key", jsonTexts(columnNames(columns, sink.key))},
                                {"enforced", sink.enforced ? "true" : "false"}}));
  }
  return jsonArray(items);
}

std::vector<int> decodeColumns(const Json& names, const Columns& columns) {
  std::vector<int> numbers;
  for (const Json& name : names.items()) numbers.push_back(columnNumber(columns, name.text()));
  return numbers;
}

DeclaredKey decodeKey(const Json& object, const Columns& columns) {
  DeclaredKey key;
  for (const auto& [name, value] : object.members()) {
    if (name == "columns") {
      key.columns = decodeColumns(value, columns);
    } else if (name == "primary") {
      key.primary = value.boolean();
    } else if (name == "name") {
      key.name = value.text();
    } else {
      refuse("a key has no member \"" + name + '"');
    }
  }
  return key;
}

DeclaredSink decodeSink(const Json& object, const Columns& columns) {
  DeclaredSink sink;
  for (const auto& [name, value] : object.members()) {
    if (name == "name") {
      sink.name = value.text();
    } else if (name == "target") {
      sink.target = value.text();
    } else if (name == "columns") {
      for (const Json& column : value.items()) sink.columns.push_back(column.text());
    } else if (name == "key") {
      sink.key = decodeColumns(value, columns);
    } else if (name == "enforced") {
      sink.enforced = value.boolean();
    } else {
      refuse("a sink has no member \"" + name + '"');
    }
  }
  if (sink.name.empty() || sink.name.size() >= NAMEDATALEN) refuse("a sink needs a name of 1 to 63 bytes");
  if (!isRelationName(sink.target)) refuse("a sink needs a table's name as its target");
  if (sink.key.empty() || sink.key.size() > INDEX_MAX_KEYS || asSet(sink.key).size() != sink.key.size())
    refuse("a sink's key must have 1 to " + std::to_string(INDEX_MAX_KEYS) + " different columns");
  if (sink.columns.size() > columns.size() ||
      std::cmp_greater(std::ranges::max(sink.key), sink.columns.size()))
    refuse("a sink's columns must be the view's first ones, with its key among them");
  return sink;
}

void decodeMember(const std::string& name, const Json& value, const Columns& columns, Declaration& into) {
  if (name == "schema") {
    into.declared = true;
    into.frozen = value.text() == "frozen";
    if (!into.frozen && value.text() != "declared") refuse(R"("schema" must be "declared" or "frozen")");
  } else if (name == "not_null") {
    into.not_null = asSet(decodeColumns(value, columns));
  } else if (name == "keys") {
    for (const Json& key : value.items()) into.keys.push_back(decodeKey(key, columns));
  } else if (name == "sinks") {
    for (const Json& sink : value.items()) into.sinks.push_back(decodeSink(sink, columns));
  } else if (name == "options") {
    for (const auto& [option, given] : value.members()) setOption(into, option, given.text());
  } else if (name == "settings") {
    for (const auto& [setting, given] : value.members()) pinSetting(into, setting, given.text());
  } else if (name == "fields") {
    into.fields = decodeFields(value);
  } else if (name == "populated") {
    into.populated = value.boolean();
  } else if (name != "format") {
    refuse("a label has no member \"" + name + '"');
  }
}

Declaration decode(const std::string& label, const Columns& columns) {
  const auto members = Json::parse(label).members();
  const auto format =
      std::ranges::find_if(members, [](const auto& member) { return member.first == "format"; });
  if (format == members.end() || format->second.integer() != kFormat)
    refuse("this version of pg_kept reads only \"format\": " + std::to_string(kFormat));
  Declaration declaration;
  for (const auto& [name, value] : members) decodeMember(name, value, columns, declaration);
  checkKeys(declaration, columns);
  return declaration;
}

void checkKey(const DeclaredKey& key, const Declaration& declaration, const Columns& columns) {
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

std::string encodeLabel(const Declaration& declaration, const Columns& columns) {
  Members members{{"format", std::to_string(kFormat)}};
  if (declaration.declared)
    members.emplace_back("schema", jsonText(declaration.frozen ? "frozen" : "declared"));
  if (!declaration.not_null.empty())
    members.emplace_back("not_null", jsonTexts(columnNames(columns, declaration.not_null)));
  if (!declaration.keys.empty()) members.emplace_back("keys", encodeKeys(declaration.keys, columns));
  if (!declaration.options.empty()) members.emplace_back("options", encodeTexts(declaration.options));
  if (declaration.fields.last_id > 0) members.emplace_back("fields", encodeFields(declaration.fields));
  if (!declaration.sinks.empty()) members.emplace_back("sinks", encodeSinks(declaration.sinks, columns));
  if (declaration.populated) members.emplace_back("populated", "true");
  members.emplace_back("settings", encodeTexts(declaration.settings));
  return jsonObject(members);
}

Declaration decodeLabel(const std::string& label, Oid view, const Columns& columns) {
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

void checkKeys(const Declaration& declaration, const Columns& columns) {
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

#include "ddl/schema/definition.hpp"

#include <array>

#include "catalog/declaration/json.hpp"
#include "catalog/declaration/options.hpp"
#include "catalog/extension_version.hpp"
#include "pg/names.hpp"
#include "pg/values/sql_text.hpp"
#include "query/analysis.hpp"
#include "stats/fields/fields.hpp"

#include "pg/postgres.hpp"

namespace kept::ddl {
namespace {

bool isKeptOption(const DefElem* option) {
  return option->defnamespace != nullptr && strcmp(option->defnamespace, "kept") == 0;
}

std::vector<int> assertedColumns(const std::string& text, const ColumnTypes& columns) {
  const char* const hint = "kept.assert_not_null takes column names, as in 'a, b'.";
  const std::vector<pg::Token> tokens = pg::tokenize(pg::bareList(text));
  std::vector<int> numbers;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (i % 2 == 0 ? tokens[i].word.empty() : tokens[i].symbol != ',')
      pg::syntaxError(text, tokens[i].start, hint);
    if (i % 2 == 0) numbers.push_back(catalog::columnNumber(columns, tokens[i].word));
  }
  if (numbers.empty()) pg::syntaxError(text, text.size(), hint);
  return catalog::asSet(numbers);
}

}  // namespace

bool hasKeptOptions(const List* options) { return pg::each<DefElem>(options).any(isKeptOption); }

Node* keptOption(const char* name, const std::string& value) {
  Node* given = pg::as<Node>(pg::call(makeString, pg::copyText(value)));
  return pg::as<Node>(
      pg::call(makeDefElemExtended, pg::copyText("kept"), pg::copyText(name), given, DEFELEM_UNSPEC, -1));
}

Options takeKeptOptions(List*& options) {
  Options taken;
  List* others = NIL;
  for (auto* option : pg::each<DefElem>(options)) {
    if (!isKeptOption(option)) {
      pg::append(others, option);
      continue;
    }
    const std::string name = option->defname;
    catalog::requireOption(name);
    if (!taken.emplace(name, option->arg != nullptr ? pg::call(defGetString, option) : "true").second)
      pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, "option \"kept." + name + "\" specified more than once"});
  }
  options = others;
  return taken;
}

void applyOptions(const Options& options, catalog::Declaration& declaration) {
  const bool stated = options.contains("schema");
  if (stated && asksToFreeze(options)) {
    pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, "kept.freeze cannot be used together with kept.schema", "",
               "State the schema, or let kept.freeze infer it."});
  }
  const bool asserts =
      options.contains("assert_not_null") || (!declaration.declared && !declaration.not_null.empty());
  if (asserts && (stated || asksToFreeze(options) || declaration.declared)) {
    pg::raise({ERRCODE_INVALID_PARAMETER_VALUE,
               "kept.assert_not_null cannot be used together with a declared schema", "",
               "Declare the columns NOT NULL in kept.schema, in place of kept.assert_not_null."});
  }
  for (const auto& [name, value] : options) {
    if (catalog::isStoredOption(name)) catalog::setOption(declaration, name, value);
    if (name != "settings") continue;
    for (const auto& [setting, given] : catalog::Json::parse(value).members())
      catalog::pinSetting(declaration, setting, given.text());
    catalog::checkSettings(declaration.settings);
  }
}

void warnOfIgnoredOptions(const catalog::Declaration& before, const catalog::Declaration& after) {
  constexpr std::array kOnlyAsync{"max_lag", "old_rows", "tick", "worker"};
  if (after.maintain.hasWorker()) return;
  const std::string ignored = "\" is ignored while kept.maintain is '" + after.options.at("maintain") + '\'';
  for (const auto& [name, value] : after.options) {
    if (std::ranges::count(kOnlyAsync, name) == 0) continue;
    if (before.maintain == after.maintain && before.options.contains(name) &&
        before.options.at(name) == value)
      continue;
    pg::warn({ERRCODE_WARNING, ("option \"kept." + name).append(ignored), "",
              "It has an effect only with kept.maintain = 'async'."});
  }
}

std::optional<Schema> statedSchema(const Options& options) {
  const auto text = options.find("schema");
  return text != options.end() ? std::optional(parseSchema(text->second)) : std::nullopt;
}

bool asksToFreeze(const Options& options) {
  const auto value = options.find("freeze");
  return value != options.end() && catalog::booleanOption("freeze", value->second);
}

void applyColumnOptions(const Options& options, const ColumnTypes& columns,
                        catalog::Declaration& declaration) {
  if (options.contains("assert_not_null"))
    declaration.not_null = assertedColumns(options.at("assert_not_null"), columns);
  if (options.contains("partition_by"))
    stats::setPartitionBy(declaration.fields, options.at("partition_by"), columns);
}

void declareSchema(const Schema& schema, catalog::Declaration& declaration) {
  declaration.declared = true;
  declaration.not_null = schema.not_null;
  declaration.keys = schema.keys;
}

void checkColumnCount(const Schema& schema, std::size_t outputs, const std::string& view_name) {
  const std::size_t declared = schema.columns.size();
  if (declared == outputs) return;
  pg::raise({ERRCODE_INVALID_TABLE_DEFINITION,
             "materialized view \"" + view_name + "\" declares " + catalog::counted(declared, "column") +
                 ", but its query gives " + std::to_string(outputs),
             "", "Declared columns match the query's by position. EXPLAIN (schema) lists the query's."});
}

void requireConfirmed(const catalog::DeclaredKey& key, const Query* query, const ColumnTypes& columns,
                      const std::string& view_name) {
  if (query::confirmKey(query, catalog::asSet(key.columns))) return;
  const std::string proved =
      pg::join(catalog::mapped(query::analyze(query).keys, [&](const query::ProvedKey& other) {
        return '(' + catalog::columnList(columns, other.columns) + ')';
      }));
  pg::raise({ERRCODE_INVALID_TABLE_DEFINITION,
             "key (" + catalog::columnList(columns, key.columns) + ") of materialized view \"" + view_name +
                 "\" cannot be confirmed",
             proved.empty() ? "No key of the query could be proved." : "The query's keys are " + proved + '.',
             std::string(proved.empty() ? "Give the sources the constraints that imply it"
                                        : "Declare one of those") +
                 ", or set kept.enforce_keys to check the rows instead."});
}

void requireExtension() {
  catalog::requireMatchingVersion();
  pg::extensionFunction("check_length");
}

}  // namespace kept::ddl

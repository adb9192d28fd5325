#include "ddl/statements/replacement.hpp"

#include <array>

#include "catalog/declaration/bindings.hpp"
#include "catalog/declaration/options.hpp"
#include "catalog/rights.hpp"
#include "pg/names.hpp"
#include "query/upstream.hpp"

#include "pg/postgres.hpp"

namespace kept::ddl {
namespace {

using catalog::Declaration;
using Differences = std::vector<std::string>;

// Those that decide whether a query is accepted, and who may read its rows.
constexpr std::array kInheritedOptions{"maintain", "enforce_keys", "require_incremental", "tick",
                                       "worker",   "old_rows",     "security_invoker"};

std::string quoted(const std::string& name) { return '"' + name + '"'; }

std::string collationName(Oid collation) { return quoted(pg::call(get_collation_name, collation)); }

std::string contrast(const std::string& column, const std::string& in_target,
                     const std::string& in_replacement) {
  return "Column " + column + ' ' + in_target + " in the target, but " + in_replacement +
         " in the replacement.";
}

void compareColumns(Oid target, const Replacement& replacement, Differences& found) {
  const ColumnTypes before = catalog::columnsOf(target);
  const ColumnTypes& after = replacement.columns;

  for (std::size_t i = 0; i < std::min(before.size(), after.size()); ++i) {
    const std::string name = quoted(before[i].name);

    if (before[i].name != after[i].name)
      found.push_back(contrast(std::to_string(i + 1), "is named " + name, quoted(after[i].name)));
    if (before[i].type != after[i].type || before[i].modifier != after[i].modifier) {
      found.push_back(contrast(name, "is " + catalog::typeName(before[i]), catalog::typeName(after[i])));
    } else if (before[i].collation != after[i].collation) {
      found.push_back(contrast(name, "has collation " + collationName(before[i].collation),
                               OidIsValid(after[i].collation) ? collationName(after[i].collation) : "none"));
    }
  }
  for (std::size_t i = after.size(); i < before.size(); ++i)
    found.push_back("Column " + quoted(before[i].name) + " is missing from the replacement.");
  for (std::size_t i = before.size(); i < after.size() && !replacement.declaration.add_columns; ++i)
    found.push_back("Column " + quoted(after[i].name) + " is not in the target.");
}

void listKeysMissing(const Schema& from, const Schema& in, const char* ending, Differences& found) {
  for (const catalog::DeclaredKey& key : from.keys) {
    if (!catalog::hasKeyOn(in.keys, key))
      found.push_back("Key (" + catalog::columnList(from.columns, key.columns) + ") " + ending);
  }
}

void compareConstraints(const Schema& before, const Schema& after, Differences& found) {
  const auto nullability = [](const Schema& schema, int number) {
    return catalog::includes(schema.not_null, number) ? "NOT NULL" : "nullable";
  };
  for (int number = 1; std::cmp_less_equal(number, std::min(before.columns.size(), after.columns.size()));
       ++number) {
    const std::string in_target = nullability(before, number);
    if (in_target != nullability(after, number))
      found.push_back(
          contrast(quoted(before.columns[number - 1].name), "is " + in_target, nullability(after, number)));
  }
  listKeysMissing(before, after, "is missing from the replacement.", found);
  listKeysMissing(after, before, "is not a key of the target.", found);
}

Differences differences(Oid target, const Replacement& replacement) {
  Differences found;
  compareColumns(target, replacement, found);
  const Declaration& after = replacement.declaration;
  if (after.declared) {
    compareConstraints(schemaOf(target), {replacement.columns, after.not_null, after.keys}, found);
  } else if (catalog::requireDeclaration(target).declared) {
    found.emplace_back("The target has a declared schema, and the replacement has none.");
  }
  return found;
}

}  // namespace

Oid replacedView(const Options& options) {
  const auto name = options.find("replaces");
  if (name == options.end()) {
    if (!options.contains("add_columns")) return InvalidOid;
    pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, "kept.add_columns is only for a replacement", "",
               "Name the view that gains the columns in kept.replaces."});
  }
  Declaration checked;
  catalog::setOption(checked, name->first, name->second);
  const RangeVar* relation =
      pg::call(makeRangeVarFromNameList, catalog::nameList(catalog::partsOfName(name->second)));
  const Oid target = pg::call(RangeVarGetRelidExtended, relation, AccessShareLock, 0, nullptr, nullptr);
  catalog::requireOwned(target);
  if (catalog::requireDeclaration(target).replaces.empty()) return target;
  pg::raise({ERRCODE_WRONG_OBJECT_TYPE,
             "materialized view " + pg::quotedRelationName(target) + " is itself a replacement", "",
             "Drop it, and make another for its target."});
}

void inheritOptions(Oid target, Options& options, Declaration& declaration) {
  const Declaration from = catalog::requireDeclaration(target);
  options["replaces"] = catalog::bind(target);
  for (const char* name : kInheritedOptions) {
    if (const auto given = from.options.find(name); given != from.options.end()) options.insert(*given);
  }
  declaration.declared = from.declared;
  if (from.declared && asksToFreeze(options) && !options.contains("schema")) options.erase("freeze");
  if (!from.declared && !from.not_null.empty() && !options.contains("schema") && !asksToFreeze(options))
    declaration.not_null = from.not_null;
}

std::optional<Schema> inheritedSchema(Oid target, const CreateTableAsStmt* statement) {
  if (!catalog::requireDeclaration(target).declared) return std::nullopt;
  const std::string name = pg::quotedRelationName(target);
  if (statement->into->colNames != NIL) {
    pg::raise({ERRCODE_INVALID_TABLE_DEFINITION,
               "a replacement for materialized view " + name + " cannot have a list of column names",
               "The target has a declared schema.",
               "Leave the list out to inherit that schema, or give the columns' definitions."});
  }
  Schema schema = schemaOf(target);
  const std::size_t outputs = catalog::columnsOf(pg::as<Query>(statement->query)).size();
  if (outputs > schema.columns.size()) {
    pg::raise({ERRCODE_INVALID_TABLE_DEFINITION,
               "materialized view " + name + " declares " +
                   catalog::counted(schema.columns.size(), "column") +
                   ", but its replacement's query gives " + std::to_string(outputs),
               "",
               "To append columns, list the old and the new with their types, after the view's name or in "
               "kept.schema, and set kept.add_columns."});
  }
  return schema;
}

void requireReplaceable(Oid target, const Replacement& replacement) {
  const std::string name = pg::quotedRelationName(target);
  if (query::upstreamOf(replacement.query).contains(target)) {
    pg::raise({ERRCODE_INVALID_OBJECT_DEFINITION,
               "a replacement for materialized view " + name + " cannot read that view",
               "Once it was applied, the view would depend on itself.", "Read the view's sources instead."});
  }
  const Differences found = differences(target, replacement);
  if (found.empty()) return;
  const bool appends =
      !replacement.declaration.add_columns && replacement.columns.size() > catalog::columnsOf(target).size();
  pg::raise(
      {ERRCODE_INVALID_TABLE_DEFINITION,
       "the replacement's schema differs from that of materialized view " + name, pg::join(found, "\n"),
       appends ? "Set kept.add_columns to append columns." : "kept.schema_of shows the target's schema."});
}

// The target's keys stay as it spells them, for its indexes have their names.
Declaration declarationAfter(Oid target, const Declaration& replacement) {
  Declaration after = catalog::requireDeclaration(target);
  for (const auto& [name, value] : replacement.options) {
    if (name != "replaces" && name != "add_columns") catalog::setOption(after, name, value);
  }
  if (!after.declared) {
    after.declared = replacement.declared;
    after.frozen = replacement.frozen;
    after.keys = replacement.keys;
  }
  after.not_null = replacement.not_null;
  after.settings = replacement.settings;
  return after;
}

}  // namespace kept::ddl

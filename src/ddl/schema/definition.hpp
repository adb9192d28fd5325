// From the kept.* options of a statement to a declaration. CREATE, EXPLAIN and ALTER share this.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "ddl/schema/schema.hpp"

namespace kept::ddl {

using Options = std::map<std::string, std::string>;  // by name, without "kept."

bool hasKeptOptions(const List* options);
Node* keptOption(const char* name, const std::string& value);  // a DefElem

// Removes the kept.* options from a list of DefElem. Raises for one that is unknown or repeated.
Options takeKeptOptions(List*& options);

// Sets the stored options, and raises if the others contradict each other or the declaration.
void applyOptions(const Options& options, catalog::Declaration& declaration);

// For the options that have no effect in the view's mode, unless that was so before.
void warnOfIgnoredOptions(const catalog::Declaration& before, const catalog::Declaration& after);

// What the options say about columns.
std::optional<Schema> statedSchema(const Options& options);
bool asksToFreeze(const Options& options);
// Sets kept.assert_not_null and kept.partition_by, which name them.
void applyColumnOptions(const Options& options, const ColumnTypes& columns,
                        catalog::Declaration& declaration);

void declareSchema(const Schema& schema, catalog::Declaration& declaration);
void checkColumnCount(const Schema& schema, std::size_t outputs, const std::string& view_name);

// Raises unless analysis confirms the key for an analyzed query.
void requireConfirmed(const catalog::DeclaredKey& key, const Query* query, const ColumnTypes& columns,
                      const std::string& view_name);

// Raises, with the command to run, if the extension is not installed in this database.
void requireExtension();

}  // namespace kept::ddl

#include "catalog/columns.hpp"

#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/postgres.hpp"

namespace kept::catalog {

Columns columnsOf(Oid view) {
  Columns columns;
  for (int number = 1;; ++number) {
    const pg::CachedRow row(ATTNUM, view, number);
    if (!row) return columns;
    const auto* attribute = row.form<FormData_pg_attribute>();
    columns.push_back({NameStr(attribute->attname), attribute->atttypid, attribute->atttypmod});
  }
}

Columns columnsOf(const Query* query) {
  Columns columns;
  for (const auto* target : pg::each<TargetEntry>(query->targetList)) {
    if (target->resjunk) continue;
    const auto* value = pg::as<Node>(target->expr);
    columns.push_back({target->resname, pg::call(exprType, value), pg::call(exprTypmod, value)});
  }
  return columns;
}

int columnNumber(const Columns& columns, const std::string& name) {
  const auto found = std::ranges::find(columns, name, &Column::name);
  if (found != columns.end()) return static_cast<int>(found - columns.begin()) + 1;
  std::vector<std::string> names;
  for (const Column& column : columns) names.push_back(pg::quoteIdentifier(column.name));
  pg::raise({ERRCODE_UNDEFINED_COLUMN, "column \"" + name + "\" does not exist in the materialized view",
             "Its columns are (" + pg::join(names) + ")."});
}

std::vector<std::string> columnNames(const Columns& columns, const std::vector<int>& numbers) {
  std::vector<std::string> names;
  names.reserve(numbers.size());
  for (const int number : numbers) names.push_back(columns.at(number - 1).name);
  return names;
}

std::string columnList(const Columns& columns, const std::vector<int>& numbers) {
  std::vector<std::string> names = columnNames(columns, numbers);
  for (std::string& name : names) name = pg::quoteIdentifier(name);
  return pg::join(names);
}

std::string typeName(const Column& column) {
  return pg::call(format_type_with_typemod, column.type, column.typmod);
}

bool includes(const std::vector<int>& numbers, int number) {
  return std::ranges::find(numbers, number) != numbers.end();
}

std::vector<int> asSet(std::vector<int> numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  return numbers;
}

}  // namespace kept::catalog

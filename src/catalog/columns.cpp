#include "catalog/columns.hpp"

#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/postgres.hpp"

namespace kept::catalog {

ColumnTypes columnsOf(Oid view) {
  ColumnTypes columns;
  for (int number = 1;; ++number) {
    const pg::CachedRow row(ATTNUM, view, number);
    if (!row) return columns;
    const auto* attribute = row.form<FormData_pg_attribute>();
    columns.push_back(
        {attribute->atttypid, attribute->atttypmod, attribute->attcollation, NameStr(attribute->attname)});
  }
}

ColumnTypes columnsOf(const Query* query) {
  ColumnTypes columns;
  for (const auto* target : pg::each<TargetEntry>(query->targetList)) {
    if (!target->resjunk) columns.emplace_back(typeOf(target->expr)).name = target->resname;
  }
  return columns;
}

ColumnType typeOf(const void* expression) {
  const auto* value = pg::as<Node>(expression);
  return {pg::call(exprType, value), pg::call(exprTypmod, value), pg::call(exprCollation, value)};
}

bool canBeInKey(const ColumnType& column) {
  return OidIsValid(pg::call(lookup_type_cache, column.type, TYPECACHE_CMP_PROC)->cmp_proc);
}

void requireKeyType(const ColumnType& column) {
  if (canBeInKey(column)) return;
  pg::raise({ERRCODE_UNDEFINED_OBJECT, "column \"" + column.name + "\" cannot be in a key",
             "Type " + typeName(column) + " has no default btree operator class."});
}

int columnNumber(const ColumnTypes& columns, const std::string& name) {
  const auto found = std::ranges::find(columns, name, &ColumnType::name);
  if (found != columns.end()) return static_cast<int>(found - columns.begin()) + 1;
  const auto names = mapped(mapped(columns, &ColumnType::name), pg::quoteIdentifier);
  pg::raise({ERRCODE_UNDEFINED_COLUMN, "column \"" + name + "\" does not exist in the materialized view",
             "Its columns are (" + pg::join(names) + ")."});
}

std::vector<std::string> columnNames(const ColumnTypes& columns, const std::vector<int>& numbers) {
  return mapped(numbers, [&](int number) { return columns.at(number - 1).name; });
}

std::string columnList(const ColumnTypes& columns, const std::vector<int>& numbers) {
  return pg::join(mapped(columnNames(columns, numbers), pg::quoteIdentifier));
}

std::string typeName(const ColumnType& column) {
  return pg::call(format_type_with_typemod, column.type, column.modifier);
}

bool includes(const std::vector<int>& numbers, int number) { return std::ranges::count(numbers, number) > 0; }

std::vector<int> asSet(std::vector<int> numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  return numbers;
}

List* nameList(const std::vector<std::string>& names) {
  List* list = NIL;
  for (const std::string& name : names) pg::append(list, pg::call(makeString, pg::copyText(name)));
  return list;
}

std::string counted(std::size_t count, const std::string& noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

}  // namespace kept::catalog

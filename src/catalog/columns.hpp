// The columns of a view or of a query, and lists of their numbers and names.
#pragma once

#include <functional>

#include "row/column_type.hpp"

namespace kept::catalog {

ColumnTypes columnsOf(Oid view);  // takes no lock
ColumnTypes columnsOf(const Query* query);
ColumnType typeOf(const void* expression);
std::string typeName(const ColumnType& column);
// Whether a btree can hold the column's values, as it must those of a key.
bool canBeInKey(const ColumnType& column);
void requireKeyType(const ColumnType& column);

// The position of a column, from 1. Raises if there is none of that name.
int columnNumber(const ColumnTypes& columns, const std::string& name);
std::vector<std::string> columnNames(const ColumnTypes& columns, const std::vector<int>& numbers);
std::string columnList(const ColumnTypes& columns, const std::vector<int>& numbers);  // a, "B"

bool includes(const std::vector<int>& numbers, int number);
std::vector<int> asSet(std::vector<int> numbers);       // ascending, each once
List* nameList(const std::vector<std::string>& names);  // of String nodes

std::string counted(std::size_t count, const std::string& noun);  // "1 row", "2 rows"

// What `function` gives for each item, in order.
template <class Items, class Function>
auto mapped(const Items& items, Function function) {
  std::vector<std::decay_t<std::invoke_result_t<Function, decltype(*items.begin())>>> results;
  for (const auto& item : items) results.push_back(std::invoke(function, item));
  return results;
}

}  // namespace kept::catalog

// The columns of a view or of a query, by name and type.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pg/fwd.hpp"

namespace kept::catalog {

struct Column {
  std::string name{};
  Oid type = 0;
  std::int32_t typmod = -1;

  bool operator==(const Column&) const = default;
};

using Columns = std::vector<Column>;

Columns columnsOf(Oid view);  // takes no lock
Columns columnsOf(const Query* query);

// The position of a column, from 1. Raises if there is none of that name.
int columnNumber(const Columns& columns, const std::string& name);
std::vector<std::string> columnNames(const Columns& columns, const std::vector<int>& numbers);
std::string columnList(const Columns& columns, const std::vector<int>& numbers);  // a, "B"
std::string typeName(const Column& column);

bool includes(const std::vector<int>& numbers, int number);
std::vector<int> asSet(std::vector<int> numbers);  // ascending, each once

}  // namespace kept::catalog

// The types of a row's columns.
#pragma once

#include <string>
#include <vector>

#include "pg/fwd.hpp"

namespace kept {

struct ColumnType {
  Oid type = 0;
  int modifier = -1;
  Oid collation = 0;
  std::string name{};  // for explanations; may be empty
};
using ColumnTypes = std::vector<ColumnType>;

// Whether it is a row type or an array of one. A state stores such a value packed, as a bytea.
bool holdsRows(Oid type);

ColumnTypes typesOf(const TupleDescData* descriptor);
TupleDescData* descriptorOf(const ColumnTypes& types);  // with columns named c1, c2, ...

}  // namespace kept

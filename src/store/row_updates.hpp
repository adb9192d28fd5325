// Finds the updates in a change: a removal and an addition that agree on the columns that identify a row.
#pragma once

#include "row/row_bag.hpp"

namespace kept::store {

struct RowWrites {
  FunctionRef<void(Row row, Weight copies)> remove;
  FunctionRef<void(Row before, Row after)> update;
  FunctionRef<void(Row row, Weight copies)> add;  // called last
};

// Of a change that has spilled, only the updates whose halves are neighbours are found.
void splitIntoWrites(RowBag& change, const std::vector<std::size_t>& identity, const RowWrites& writes);

}  // namespace kept::store

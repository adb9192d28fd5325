// What follows a write of a view's rows, in the same transaction, in every mode of maintenance.
#pragma once

#include "catalog/declaration/declaration.hpp"
#include "row/row_bag.hpp"

namespace kept::view {

struct ViewWrite {
  Oid view;
  const catalog::Declaration& declaration;
  RowBag* change;  // rows of the view's columns; null when the view was filled from empty
};

// Runs as the view's owner, and the active snapshot sees the new rows. In a worker a wait for a lock
// ends at once in an error, which holds the view back. Answers whether it wrote what the feed carries.
bool afterWrite(const ViewWrite& write);

}  // namespace kept::view

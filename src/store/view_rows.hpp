// Applies changes to the view itself.
#pragma once

#include "row/row_bag.hpp"
#include "store/locator.hpp"
#include "store/table.hpp"

namespace kept::store {

// Needs no more than a reader's lock.
void forEachRowOf(Oid view, FunctionRef<void(Row)> visit);

class ViewRows {
 public:
  ViewRows(Oid view, std::shared_ptr<const RowFormat> format, WalVisibility visibility);

  // Each returns by how many rows the view grew.
  std::int64_t apply(RowBag& change, const Locator& locator);
  std::int64_t fill(delta::Producer rows, bool updated_in_place);

  void requireNotNull(Row row) const { store::requireNotNull(table_.relation(), row); }
  // Adds to `change` the removal of every row, and returns how many there are.
  std::int64_t retractAll(delta::Change& change);

 private:
  std::vector<std::size_t> identityColumns(const Locator& locator) const;
  void findCopies(Row row, const Locator& locator, Table::Visitor visit);

  std::shared_ptr<const RowFormat> format_;
  Table table_;
};

}  // namespace kept::store

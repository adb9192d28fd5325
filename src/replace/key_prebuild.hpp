// Readies a key that a view is about to gain, while the view is still being written: builds its index if it
// has none, and finds where it is violated. In the end only those places and the last writes are checked.
#pragma once

#include "catalog/declaration/declaration.hpp"
#include "replace/unseen_index.hpp"
#include "row/row_bag.hpp"
#include "store/table.hpp"

namespace kept::replace {

class KeyPrebuild {
 public:
  // False for a key that is trusted already, or that is on a column which the view has yet to gain.
  static bool isNeeded(Oid view, const catalog::DeclaredKey& key);

  // The caller holds ShareUpdateExclusiveLock.
  KeyPrebuild(Oid view, catalog::DeclaredKey key);

  void catchUp();
  // Once the view's other writers are locked out. The index is complete after it.
  void settle();
  // Once the view has its new declaration and rows. Trusts the key, if they allow it.
  void finish();

 private:
  void findSuspects();
  [[nodiscard]] bool repeats(store::Table& rows, Row key) const;

  Oid view_;
  catalog::DeclaredKey key_;
  Oid index_ = 0;
  std::vector<std::size_t> columns_;  // in the index's order
  bool built_here_ = false;
  std::optional<feed::WriteWatch> watch_;
  std::optional<UnseenIndex> unseen_;  // until it is complete
  std::unique_ptr<RowBag> suspects_;   // keys that two rows have had
};

}  // namespace kept::replace

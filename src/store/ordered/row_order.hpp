// Compares the rows of an ordered state, by their groups and by their sort keys.
#pragma once

#include "pg/memory.hpp"
#include "row/row_sort.hpp"
#include "store/state/layout.hpp"

namespace kept::store {

class RowOrder {
 public:
  explicit RowOrder(const StateLayout& layout) : layout(layout) {}

  [[nodiscard]] std::int64_t groupHashOf(Row row) const {
    return layout.keys.hash(row, layout.key_positions);
  }
  [[nodiscard]] bool sameGroup(Row left, Row right) const {
    return layout.keys.equal(left, right, layout.key_positions);
  }
  // Below, at or above zero, and by how many sort keys they agree.
  std::pair<int, std::size_t> compare(Row left, Row right);
  double distance(Row left, Row right);  // as in algebra::Reach

  // A number that never falls along a sort key, and along a plain one rises. It is zero for one that has
  // none.
  std::uint64_t rankOf(Row row, std::size_t key);
  // Appends those of the leading keys that have them.
  void appendRanks(Row row, SortKey& to);

  [[nodiscard]] delta::HeldEntry hold(const delta::Entry& entry) const;
  [[nodiscard]] delta::HeldEntry holdKeys(Row row) const;  // with nulls in the other columns

  const StateLayout& layout;

 private:
  double positionOf(Row row, std::size_t key);
  std::uint64_t ascendingRankOf(Row row, std::size_t key);

  pg::Arena scratch_{"pg_kept comparison"};
};

}  // namespace kept::store

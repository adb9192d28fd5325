// A state that is stored in order, open for one batch.
#pragma once

#include "store/state/layout.hpp"
#include "store/state/state_relation.hpp"
#include "store/table.hpp"

namespace kept::store {

class OrderedState final : public delta::OrderedState {
  using Entry = delta::Entry;

 public:
  OrderedState(const StateLayout& layout, const StateRelations& relations);

  bool scan(Row row, std::optional<std::int64_t> number, bool backward, Visitor visit) override;
  Agreement agreement(Row left, Row right) override;
  bool precedes(const Entry& left, const Entry& right) override;
  double distance(Row left, Row right) override;
  bool same(Row left, Row right, const std::vector<std::size_t>& columns) override;
  delta::HeldEntry hold(const Entry& entry) override;

  void replace(delta::Producer entries) override;
  void apply(delta::Change& change) override;

  delta::HeldEntry find(Row row) override;
  void insert(const Entry& entry) override;
  void update(const Entry& entry) override;
  void erase(const Entry& entry) override;
  void flush() override;

 private:
  class LongEntries;

  [[nodiscard]] Entry entryOf(Row stored) const;
  [[nodiscard]] std::int64_t groupHashOf(Row row) const;
  [[nodiscard]] std::int64_t tieOf(const Entry& entry) const;  // what the index has after the sort keys
  [[nodiscard]] RowBuffer storedForm(const Entry& entry) const;
  [[nodiscard]] bool sameGroup(Row left, Row right) const;
  // Below, at or above zero, and by how many sort keys they agree.
  std::pair<int, std::size_t> compare(Row left, Row right);
  bool scanIndexed(Row row, std::optional<std::int64_t> number, bool backward, Table::Visitor visit);
  std::optional<std::pair<RowId, std::int64_t>> locate(const Entry& entry, Row stored);
  RowId placeOf(const Entry& entry, Row stored);

  const StateLayout& layout_;
  StateRelations relations_;
  Table table_;
  pg::Arena scratch_{"pg_kept comparison"};
};

}  // namespace kept::store

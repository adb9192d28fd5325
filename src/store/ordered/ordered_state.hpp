// A state that is stored in order, open for one batch.
#pragma once

#include "store/ordered/reserve.hpp"
#include "store/state/state_relation.hpp"
#include "store/table.hpp"

namespace kept::store {

class Run;

class OrderedState final : public delta::OrderedState {
  using Entry = delta::Entry;

 public:
  OrderedState(const StateLayout& layout, const StateRelations& relations);

  [[nodiscard]] const StateLayout& layout() const { return layout_; }
  [[nodiscard]] std::int64_t tieOf(const Entry& entry) const;  // what the index has after the sort keys
  [[nodiscard]] Entry placeOf(const Entry& entry) const { return {entry.row, tieOf(entry)}; }  // to scan from

  bool scan(Row row, std::optional<std::int64_t> number, bool backward, Visitor visit) override;
  Agreement agreement(Row left, Row right) override;
  bool precedes(const Entry& left, const Entry& right) override;
  double distance(Row left, Row right) override;
  bool same(Row left, Row right, const std::vector<std::size_t>& columns) override;
  delta::HeldEntry hold(const Entry& entry) override;

  std::int64_t groupHashOf(Row row) override;
  void sampleGroups(Sink sink) override;
  void forEachByGroup(delta::Change& change, Sink sink) override;

  void replace(delta::Producer entries, std::size_t spare) override;
  void apply(delta::Change& change, Sink depleted) override;
  void refill(delta::Change& keys, delta::Producer all_their_rows, std::size_t spare) override;

  void addToGroups(delta::Producer rows, delta::Change* output) override;
  void clear() override { table_.eraseAll(); }
  double estimateEntries();

  delta::HeldEntry find(Row row) override;
  void insert(const Entry& entry) override;
  void update(const Entry& entry) override;
  void erase(const Entry& entry) override;
  void flush() override;

 private:
  class LongEntries;
  class RunMerger;

  [[nodiscard]] Entry entryOf(Row stored) const;
  static bool isBound(const Entry& entry);
  RowBuffer storedForm(const Entry& entry);
  bool scanIndexed(Row row, std::optional<std::int64_t> number, bool backward, Table::Visitor visit);
  std::optional<std::pair<RowId, std::int64_t>> locate(const Entry& entry, Row stored);
  RowId idOf(const Entry& entry, Row stored);
  void addToCount(Row row, Weight weight, Table::Insert insert);
  void addToCounts(delta::Change& change, FunctionRef<bool(Row, Weight)> is_stored);
  void forEachStored(FunctionRef<void(const Entry&, RowId)> visit);
  void addInIndexOrder(delta::Producer entries, RowSort& sort);
  void inIndexOrder(delta::Producer entries, Sink sink);
  void load(delta::Producer entries);

  [[nodiscard]] bool hasRest(Row stored) const;
  void readRun(Row stored, Run& into) const;
  bool visitRun(Row stored, bool backward, Visitor visit) const;
  void findRunAt(Row row, std::int64_t tie, FunctionRef<void(Row, RowId)> visit);
  delta::HeldEntry placeOfRunAfter(const Entry& place);  // null if there is none
  bool scanRuns(Row row, std::optional<std::int64_t> number, bool backward, Visitor visit);
  void mergeIntoRuns(delta::Producer rows_in_order, Table::Insert insert, bool is_small,
                     delta::Change* output = nullptr);

  void findBounds(Row row, Table::Visitor visit);
  Gap gapOf(Row row);
  bool isDepleted(const Gap& gap);
  void storeReserves(delta::Producer rows, std::size_t spare, FunctionRef<void(delta::Producer)> store);

  const StateLayout& layout_;
  StateRelations relations_;
  Table table_;
  RowOrder order_;
};

}  // namespace kept::store

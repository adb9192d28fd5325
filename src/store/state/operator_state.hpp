// An operator's state, open for one batch.
#pragma once

#include <array>
#include <optional>

#include "store/state/layout.hpp"
#include "store/state/state_relation.hpp"
#include "store/table.hpp"

namespace kept::store {

class OperatorState final : public delta::State {
 public:
  OperatorState(const StateLayout& layout, const StateRelations& relations);

  void apply(delta::Change& change) override;
  void readGroups(delta::Change& keys, Sink sink) override;
  void eraseGroups(delta::Change& keys, Sink erased) override;
  void replace(delta::Producer rows, delta::Change* difference) override;
  void clear() override;
  void accumulate(delta::Producer rows, delta::GroupValues values, delta::Change* output,
                  delta::Change* stale) override;

 private:
  class Accumulator;

  void findGroup(Row key, std::int64_t hash, Table::Visitor visit);
  void visitGroups(delta::Change& keys, FunctionRef<void(Row, RowId)> visit);
  [[nodiscard]] std::array<Datum, 2> hashesOf(Row row) const;  // of its group, and its own
  void inIndexOrder(delta::Producer rows, Sink sink);
  void insert(Row row, Weight copies, Table::Insert store);

  const StateLayout& layout_;
  Table table_;
  Oid hash_index_;
  bool empty_ = false;  // known to be
};

}  // namespace kept::store

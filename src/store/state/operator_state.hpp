// An operator's state, open for one batch.
#pragma once

#include <optional>

#include "store/state/group_keys.hpp"
#include "store/state/totals.hpp"
#include "store/table.hpp"

namespace kept::store {

// What stays the same from batch to batch. Allocates in the current memory context.
struct StateLayout {
  StateLayout(const algebra::Plan& plan, const query::Expressions& expressions);

  std::shared_ptr<const RowFormat> format;
  GroupKeys keys;
  std::vector<std::size_t> key_positions;  // in the stored row

  // For running totals.
  bool scalar = false;
  std::vector<std::size_t> input_key_positions;
  std::vector<CallInfo> calls;
  std::vector<std::optional<std::size_t>> argument_positions;  // none for count(*)
};

class OperatorState final : public delta::State {
 public:
  OperatorState(const StateLayout& layout, Oid relation, Oid hash_index);

  void apply(delta::Change& change) override;
  void readGroups(delta::Change& keys, Sink sink) override;
  void eraseGroups(delta::Change& keys, Sink erased) override;
  void replace(delta::Producer rows, delta::Change* difference) override;
  void clear() override;
  void accumulate(delta::Producer rows, delta::Change* output, delta::Change* stale) override;

 private:
  class Accumulator;

  void findGroup(Row key, std::int64_t hash, Table::Visitor visit);
  void visitGroups(delta::Change& keys, FunctionRef<void(Row, RowId)> visit);
  void setHashes(Row row, RowBuffer& stored);
  void insert(Row row, Weight copies, FunctionRef<void(Row)> store);

  const StateLayout& layout_;
  Table table_;
  Oid hash_index_;
  bool empty_ = false;  // known to be
};

}  // namespace kept::store

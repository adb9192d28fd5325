// How an operator's state is stored, which stays the same from batch to batch.
#pragma once

#include "algebra/plan.hpp"
#include "store/state/group_keys.hpp"
#include "store/totals/totals.hpp"

struct SortSupportData;

namespace kept::store {

// A change of this size is written in bulk, and in the order of the state's index.
inline constexpr std::size_t kFewestSortedRows = 1000;

// Allocates in the current memory context.
struct StateLayout {
  StateLayout(const algebra::Plan& plan, query::Expressions& expressions);

  // Makes the state's relation and its indexes.
  void create(Oid view, int number) const;

  const algebra::Plan& plan;
  std::shared_ptr<const RowFormat> format;  // of the operator's columns
  ColumnTypes stored;                       // those, and any that an ordered state adds
  GroupKeys keys;
  std::vector<std::size_t> key_positions;  // in the stored row

  // The stored columns of the index that finds a row. A position is among them, so that it serves ranges too.
  [[nodiscard]] std::vector<std::size_t> rowIndexColumns() const;

  // The hash of such a row is left out, so that a group's versions are indexed in the order of their places.
  bool one_row_in_group = false;

  // For running totals.
  bool scalar = false;
  bool counts_rows = true;
  std::optional<RowFormat> input_format;
  std::vector<std::size_t> input_key_positions;
  std::vector<CallInfo> calls;

  // For an ordered state. After the operator's columns it stores each row's number. If a sort key can be too
  // long for a btree, there follow a mark for the rows where it is, and for the others a copy of the key.
  struct SortKey {
    std::size_t position;
    std::size_t indexed;  // the position of its copy, or its own
    bool descending;
    bool nulls_first;
    SortSupportData* support;
    Oid type;  // its base type
  };
  std::vector<SortKey> order;
  std::size_t peer_keys = 0;
  std::size_t ranked_keys = 0;  // the first few, whose types have positions
  bool has_plain_keys = true;   // all are numbers or times in a Datum, so to compare them cannot fail
  algebra::Ordered::Ends ends;
  bool has_long_keys = false;
  std::vector<std::size_t> hashed;  // the columns that the row's hash is of

  [[nodiscard]] bool isOrdered() const { return plan.as<algebra::Ordered>() || isWindow(); }
  [[nodiscard]] bool isWindow() const { return plan.as<algebra::OrderedWindow>() != nullptr; }

 private:
  void addTotals(const algebra::Totals& op, query::Expressions& expressions);
  void addOrder();
};

}  // namespace kept::store

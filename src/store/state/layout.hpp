// How an operator's state is stored, which stays the same from batch to batch.
#pragma once

#include "algebra/plan.hpp"
#include "store/state/group_keys.hpp"
#include "store/totals/totals.hpp"

struct SortSupportData;

namespace kept::store {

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

  // The hash of a group's only row is left out, so that its versions are indexed in the order of their
  // places.
  bool one_row_in_group = false;

  // For running totals.
  bool scalar = false;
  std::optional<RowFormat> input_format;
  std::vector<std::size_t> input_key_positions;
  std::vector<CallInfo> calls;

  // What gives a sort key's rank: see RowOrder::rankOf. The first two take less time than a comparison.
  enum class Rank {
    Plain,   // a number or a time in a Datum, so to compare it cannot fail
    Prefix,  // text that sorts by its bytes
    Position,
    Abbreviation,
    None
  };

  // For an ordered state. After the operator's columns it stores each row's number. If a sort key can be too
  // long for a btree, there follow a mark for the rows where it is, and for the others a copy of the key.
  struct SortKey {
    std::size_t position;
    std::size_t indexed;  // the position of its copy, or its own
    bool descending;
    bool nulls_first;
    SortSupportData* support;
    Oid type;  // its base type
    Rank rank = Rank::None;
    SortSupportData* abbreviation = nullptr;
  };
  std::vector<SortKey> order;
  std::size_t peer_keys = 0;
  std::size_t ranked_keys = 0;  // the first few, which have ranks
  bool has_plain_keys = true;
  algebra::Ordered::Ends ends;
  bool has_long_keys = false;
  bool has_runs = false;            // it takes plain keys, by which a RowSort gives exactly the index's order
  std::vector<std::size_t> hashed;  // the columns that the row's hash is of

  [[nodiscard]] bool isOrdered() const { return hasCounts() || isWindow(); }
  // Identical rows are then one entry, whose number is their count.
  [[nodiscard]] bool hasCounts() const {
    return plan.as<algebra::Ordered>() || plan.as<algebra::Counts>() ||
           (plan.as<algebra::Index>() && plan.as<algebra::Index>()->isOrdered());
  }
  [[nodiscard]] bool isWindow() const { return plan.as<algebra::OrderedWindow>() != nullptr; }

 private:
  void addTotals(const algebra::Totals& op, query::Expressions& expressions);
  void addOrder();
};

}  // namespace kept::store

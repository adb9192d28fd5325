#include "store/state/operator_state.hpp"

#include <set>

#include "row/row_bag.hpp"
#include "row/row_sort.hpp"

#include "pg/postgres.hpp"

namespace kept::store {

OperatorState::OperatorState(const StateLayout& layout, const StateRelations& relations)
    : layout_(layout),
      table_(relations.state, WalVisibility::Hidden, layout.format.get()),
      hash_index_(relations.by_hash) {}

std::array<Datum, 2> OperatorState::hashesOf(Row row) const {
  return {Int64GetDatum(layout_.keys.hash(row, layout_.key_positions)),
          UInt64GetDatum(layout_.format->hash(row, layout_.hashed))};
}

void OperatorState::insert(Row row, Weight copies, Table::Insert store) {
  const RowFormat& format = *layout_.format;
  RowBuffer stored(format.width() + kHiddenColumns);
  stored.pick(row, format.allColumns());
  const auto [group_hash, row_hash] = hashesOf(row);
  stored.set(format.width(), group_hash, false);
  stored.set(format.width() + 1, row_hash, false);
  stored.set(format.width() + 2, 0, true);
  for (; copies > 0; --copies) store(stored.row());
}

// The index is then built without a sort, or changed a page at a time, and a group's rows lie side by side.
void OperatorState::inIndexOrder(delta::Producer rows, Sink sink) {
  if (layout_.one_row_in_group) return rows(sink);
  RowSort sort(*layout_.format);
  rows([&](Row row, Weight weight) {
    const auto [group_hash, row_hash] = hashesOf(row);
    sort.add(SortKey() << DatumGetInt64(group_hash) << DatumGetInt64(row_hash), row, weight);
  });
  sort.forEach(sink);
}

void OperatorState::apply(delta::Change& change) {
  if (change.size() == 0) return;
  const RowFormat& format = *layout_.format;
  const auto write = [&](Row row, Weight weight, Table::Insert store) {
    if (weight > 0) return insert(row, weight, store);
    constexpr std::array<bool, 2> kNoNulls{};
    table_.lookup(hash_index_, {hashesOf(row).data(), kNoNulls.data()}, 2, [&](Row stored, RowId id) {
      if (!format.same(stored, row, format.allColumns())) return true;
      table_.erase(id);
      return ++weight < 0;
    });
    if (weight < 0) raiseMissingRow(RelationGetRelid(table_.relation()));
  };
  table_.load(change.size(), [&](Table::Insert store) {
    const auto write_one = [&](Row row, Weight weight) { write(row, weight, store); };
    const auto rows = [&](Sink sink) { change.forEach(sink); };
    change.size() < kManyRows ? rows(write_one) : inIndexOrder(rows, write_one);
  });
  pg::seeOwnWrites();
}

void OperatorState::findGroup(Row key, std::int64_t hash, Table::Visitor visit) {
  const Datum value = Int64GetDatum(hash);
  const bool null = false;
  RowBuffer stored_key(layout_.keys.size());
  table_.lookup(hash_index_, {&value, &null}, 1, [&](Row stored, RowId id) {
    stored_key.pick(stored, layout_.key_positions);
    return !layout_.keys.equal(stored_key.row(), key) || visit(stored, id);
  });
}

void OperatorState::visitGroups(delta::Change& keys, FunctionRef<void(Row, RowId)> visit) {
  std::set<RowId> visited;  // two images may name one group
  const auto visit_group = [&](Row key, Weight /*weight*/) {
    bool first = !layout_.keys.exact();
    findGroup(key, layout_.keys.hash(key), [&](Row stored, RowId id) {
      if (std::exchange(first, false) && !visited.insert(id).second) return false;
      visit(stored, id);
      return !layout_.one_row_in_group;
    });
  };
  if (keys.size() < kManyRows) return keys.forEach(visit_group);
  RowSort sort(layout_.keys.format());
  keys.forEach([&](Row key, Weight /*weight*/) { sort.add(SortKey() << layout_.keys.hash(key), key, 1); });
  sort.forEach(visit_group);
}

void OperatorState::readGroups(delta::Change& keys, Sink sink) {
  visitGroups(keys, [&](Row stored, RowId /*id*/) { sink(stored, 1); });
}

void OperatorState::eraseGroups(delta::Change& keys, Sink erased) {
  visitGroups(keys, [&](Row stored, RowId id) {
    erased(stored, 1);
    table_.erase(id);
  });
  pg::seeOwnWrites();
}

void OperatorState::replace(delta::Producer rows, delta::Change* difference) {
  if (difference == nullptr && table_.neverWritten()) {
    table_.load(std::nullopt, [&](Table::Insert store) {
      inIndexOrder(rows, [&](Row row, Weight weight) { insert(row, weight, store); });
    });
    return pg::seeOwnWrites();
  }
  RowBag own(layout_.format);
  delta::Change& change = difference != nullptr ? *difference : own;
  table_.scan([&](Row stored, RowId /*id*/) {
    change.add(stored, -1);
    return true;
  });
  rows(change);
  apply(change);
}

void OperatorState::clear() {
  table_.eraseAll();
  empty_ = true;
}

}  // namespace kept::store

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

void OperatorState::setHashes(Row row, RowBuffer& stored) {
  const RowFormat& format = *layout_.format;
  stored.pick(row, format.allColumns());
  stored.set(format.width(), Int64GetDatum(layout_.keys.hash(row, layout_.key_positions)), false);
  stored.set(format.width() + 1, UInt64GetDatum(format.hash(row, layout_.hashed)), false);
  stored.set(format.width() + 2, 0, true);
}

void OperatorState::insert(Row row, Weight copies, Table::Insert store) {
  RowBuffer stored(layout_.format->width() + kHiddenColumns);
  setHashes(row, stored);
  for (; copies > 0; --copies) store(stored.row());
}

// The index is then built without a sort, or changed a page at a time, and a group's rows lie side by side.
void OperatorState::inIndexOrder(delta::Producer rows, Sink sink) {
  if (layout_.one_row_in_group) return rows(sink);
  RowSort sort(*layout_.format);
  RowBuffer stored(layout_.format->width() + kHiddenColumns);
  const std::vector<std::size_t> indexed = layout_.rowIndexColumns();
  rows([&](Row row, Weight weight) {
    setHashes(row, stored);
    SortKey key;
    for (const std::size_t column : indexed) {
      if (column >= layout_.format->width()) {
        key << std::int64_t{DatumGetInt64(stored.values[column])};
      } else {
        key << (stored.nulls[column] ? UINT64_MAX : rankOf(DatumGetFloat8(stored.values[column])));
      }
    }
    sort.add(key, row, weight);
  });
  sort.forEach(sink);
}

void OperatorState::apply(delta::Change& change) {
  if (change.size() == 0) return;
  const RowFormat& format = *layout_.format;
  RowBuffer wanted(format.width() + kHiddenColumns);
  const std::vector<std::size_t> indexed = layout_.rowIndexColumns();
  RowBuffer key(indexed.size());
  const auto write = [&](Row row, Weight weight, Table::Insert store) {
    if (weight > 0) return insert(row, weight, store);
    setHashes(row, wanted);
    key.pick(wanted.row(), indexed);
    table_.lookup(hash_index_, key.row(), static_cast<int>(indexed.size()), [&](Row stored, RowId id) {
      if (!format.same(stored, row, format.allColumns())) return true;
      table_.erase(id);
      return ++weight < 0;
    });
    if (weight < 0) raiseMissingRow(RelationGetRelid(table_.relation()));
  };
  if (change.size() < kFewestSortedRows) {
    change.forEach(
        [&](Row row, Weight weight) { write(row, weight, [&](Row stored) { table_.insert(stored); }); });
  } else {
    const auto write_all = [&](Table::Insert store) {
      inIndexOrder([&](Sink sink) { change.forEach(sink); },
                   [&](Row row, Weight weight) { write(row, weight, store); });
    };
    table_.load(write_all, change.size());
  }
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
  std::set<std::pair<std::uint32_t, std::uint16_t>> visited;  // two images may name one group
  const auto visit_group = [&](Row key, Weight /*weight*/) {
    bool first = !layout_.keys.exact();
    findGroup(key, layout_.keys.hash(key), [&](Row stored, RowId id) {
      if (std::exchange(first, false) && !visited.emplace(id.block, id.offset).second) return false;
      visit(stored, id);
      return !layout_.one_row_in_group;
    });
  };
  if (keys.size() < kFewestSortedRows) return keys.forEach(visit_group);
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
    table_.load([&](Table::Insert store) {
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

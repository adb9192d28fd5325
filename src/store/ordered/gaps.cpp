// The part of an ordered state that keeps its groups' gaps. The bounds of a gap are stored as rows with a
// count below one, under the complement of the group's hash.
#include <algorithm>
#include <unordered_map>

#include "store/ordered/ordered_state.hpp"

#include "pg/postgres.hpp"

namespace kept::store {
namespace {

constexpr std::int64_t kAfter = 0;
constexpr std::int64_t kBefore = -1;

}  // namespace

bool OrderedState::isBound(const Entry& entry) { return entry.number <= kAfter; }

void OrderedState::findBounds(Row row, Table::Visitor visit) {
  table_.scanIndex(relations_.by_order, {{Bound::Test::Equal, Int64GetDatum(~order_.groupHashOf(row))}},
                   false,
                   [&](Row stored, RowId id) { return !order_.sameGroup(stored, row) || visit(stored, id); });
}

Gap OrderedState::gapOf(Row row) {
  Gap gap;
  findBounds(row, [&](Row stored, RowId /*id*/) {
    const Entry bound = entryOf(stored);
    (bound.number == kAfter ? gap.after : gap.before) = hold(bound);
    return true;
  });
  return gap;
}

// It counts from the gap outwards, since the entries at a group's end may be dead ones.
bool OrderedState::isDepleted(const Gap& gap) {
  const auto lacks = [&](const delta::HeldEntry& bound, bool backward, std::int64_t wanted) {
    return bound && !nth(bound->row, backward ? kLast : kFirst, backward, wanted, layout_.ends.dense);
  };
  return lacks(gap.after, true, layout_.ends.first_rows) || lacks(gap.before, false, layout_.ends.last_rows);
}

void OrderedState::apply(delta::Change& change, Sink depleted) {
  std::vector<Gap> shrunk;  // few groups have one
  delta::HeldEntry member;  // of the latest group
  Gap gap;
  addToCounts(change, [&](Row row, Weight weight) {
    if (layout_.ends.any() && !(member && order_.sameGroup(member->row, row))) {
      member = order_.holdKeys(row);
      gap = gapOf(row);
    }
    if (gap.holds(row, order_)) return false;
    const auto is_known = [&](const Gap& known) { return known.isOf(row, order_); };
    if (weight < 0 && gap.exists() && std::ranges::none_of(shrunk, is_known)) shrunk.push_back(gap);
    return true;
  });
  flush();
  RowBuffer key(layout_.keys.size());
  for (const Gap& each : shrunk) {
    key.pick(each.anyBound(), layout_.key_positions);
    if (isDepleted(each)) depleted(key.row(), 1);
  }
}

void OrderedState::storeReserves(delta::Producer rows, std::size_t spare,
                                 FunctionRef<void(delta::Producer)> store) {
  std::vector<Gap> gaps;
  store([&](Sink sink) {
    if (!layout_.ends.any()) return rows(sink);
    Reserve reserve(order_, spare, sink);
    rows([&](Row row, Weight weight) { reserve.add(row, weight); });
    gaps = reserve.finish();
  });
  for (const Gap& gap : gaps) {
    for (const auto& [bound, number] : {std::pair(gap.after, kAfter), std::pair(gap.before, kBefore)}) {
      if (!bound) continue;
      RowBuffer stored = storedForm({bound->row, number});
      stored.values[layout_.stored.size()] = Int64GetDatum(~order_.groupHashOf(bound->row));
      table_.insert(stored.row());
    }
  }
  flush();
}

void OrderedState::refill(delta::Change& keys, delta::Producer all_their_rows, std::size_t spare) {
  std::unordered_multimap<std::int64_t, Gap> gaps;
  RowBuffer group(layout_.format->width());
  keys.forEach([&](Row key, Weight /*weight*/) {
    for (std::size_t i = 0; i < layout_.keys.size(); ++i)
      group.set(layout_.key_positions[i], key.values[i], key.nulls[i]);
    gaps.emplace(order_.groupHashOf(group.row()), gapOf(group.row()));
    findBounds(group.row(), [&](Row /*stored*/, RowId id) {
      table_.erase(id);
      return true;
    });
  });
  const auto missing = [&](Sink sink) {
    all_their_rows([&](Row row, Weight weight) {
      for (auto [each, end] = gaps.equal_range(order_.groupHashOf(row)); each != end; ++each) {
        if (each->second.isOf(row, order_) && each->second.holds(row, order_)) sink(row, weight);
      }
    });
  };
  storeReserves(missing, spare, [&](delta::Producer chosen) { load(chosen); });
}

}  // namespace kept::store

// The btree is on the group's hash, the sort keys and a tie-breaker. A row whose keys are too long for it is
// indexed with a mark and without them. A scan sorts its group's marked rows, a few at a time, and merges
// them in.
#include "store/ordered/ordered_state.hpp"

#include <algorithm>

#include "row/row_bag.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/detoast.h"
}

namespace kept::store {
namespace {

constexpr std::size_t kLongestKeys = BLCKSZ / 8;  // together; the others, of up to 64 bytes, must fit too
constexpr std::size_t kLongEntriesAtOnce = 256;

}  // namespace

// The marked rows of a group that lie beyond a place, in order.
class OrderedState::LongEntries {
 public:
  LongEntries(OrderedState& state, Row row, std::optional<std::int64_t> number, bool backward)
      : state_(state), group_(row), backward_(backward), more_(state.layout_.has_long_keys) {
    if (number) passed_ = {{row, *number}};
    if (more_) fetch();
  }

  [[nodiscard]] bool any() const { return !next_.empty() || more_; }

  // Visits those that come before the entry, or with none the rest. Answers whether to go on.
  bool visitBefore(const Entry* entry, Visitor visit) {
    for (;; next_.pop_back()) {
      if (next_.empty() && more_) fetch();
      if (next_.empty() ||
          (entry != nullptr && !isNearer(state_.placeOf(*next_.back()), state_.placeOf(*entry))))
        return true;
      held_ = next_.back();
      passed_ = state_.placeOf(*held_);
      if (!visit(*held_)) return false;
    }
  }

 private:
  bool isNearer(const Entry& left, const Entry& right) {
    return backward_ ? state_.precedes(right, left) : state_.precedes(left, right);
  }

  // Leaves the nearest last.
  void keepNearest() {
    std::ranges::sort(next_, [&](const auto& left, const auto& right) {
      return isNearer(state_.placeOf(*right), state_.placeOf(*left));
    });
    if (next_.size() <= kLongEntriesAtOnce) return;
    next_.erase(next_.begin(), next_.end() - kLongEntriesAtOnce);
    more_ = true;
  }

  void fetch() {
    more_ = false;
    const Bounds marked{{Bound::Test::Equal, Int64GetDatum(state_.order_.groupHashOf(group_))},
                        {Bound::Test::Equal, BoolGetDatum(true)}};
    state_.table_.scanIndex(state_.relations_.by_order, marked, false, [&](Row stored, RowId /*id*/) {
      const Entry entry = state_.entryOf(stored);
      if (state_.order_.sameGroup(stored, group_) && (!passed_ || isNearer(*passed_, state_.placeOf(entry))))
        next_.push_back(state_.hold(entry));
      if (next_.size() == 2 * kLongEntriesAtOnce) keepNearest();
      return true;
    });
    keepNearest();
  }

  OrderedState& state_;
  Row group_;
  bool backward_;
  bool more_;
  std::optional<Entry> passed_;
  delta::HeldEntry held_;  // its values
  std::vector<delta::HeldEntry> next_;
};

OrderedState::OrderedState(const StateLayout& layout, const StateRelations& relations)
    : layout_(layout),
      relations_(relations),
      table_(relations.state, WalVisibility::Hidden, layout.format.get()),
      order_(layout) {}

delta::Entry OrderedState::entryOf(Row stored) const {
  return {stored, DatumGetInt64(stored.values[layout_.format->width()])};
}

// Halved, so that it lies between kFirst and kLast.
std::int64_t OrderedState::tieOf(const Entry& entry) const {
  return layout_.isWindow() ? entry.number
                            : static_cast<std::int64_t>(layout_.format->hash(entry.row, layout_.hashed)) / 2;
}

RowBuffer OrderedState::storedForm(const Entry& entry) {
  const RowFormat& format = *layout_.format;
  const std::size_t hidden = layout_.stored.size();
  RowBuffer stored(hidden + kHiddenColumns);
  stored.pick(entry.row, format.allColumns());
  stored.set(format.width(), Int64GetDatum(entry.number), false);
  std::size_t bytes = 0;
  for (const StateLayout::SortKey& key : layout_.order) {
    if (key.indexed != key.position && !entry.row.nulls[key.position])
      bytes += pg::call(toast_raw_datum_size, entry.row.values[key.position]);
  }
  if (layout_.has_long_keys) stored.set(format.width() + 1, BoolGetDatum(bytes > kLongestKeys), false);
  for (const StateLayout::SortKey& key : layout_.order) {
    if (key.indexed != key.position)
      stored.set(key.indexed, entry.row.values[key.position],
                 entry.row.nulls[key.position] || bytes > kLongestKeys);
  }
  stored.set(hidden, Int64GetDatum(order_.groupHashOf(entry.row)), false);
  stored.set(hidden + 1, Int64GetDatum(static_cast<std::int64_t>(format.hash(entry.row, layout_.hashed)) / 2),
             false);
  stored.set(hidden + 2, 0, true);
  return stored;
}

OrderedState::Agreement OrderedState::agreement(Row left, Row right) {
  if (!order_.sameGroup(left, right)) return Agreement::None;
  const auto [order, agreed] = order_.compare(left, right);
  return order == 0 ? Agreement::Ties : agreed >= layout_.peer_keys ? Agreement::Peers : Agreement::Group;
}

bool OrderedState::precedes(const Entry& left, const Entry& right) {
  const int order = order_.compare(left.row, right.row).first;
  return order != 0 ? order < 0 : left.number < right.number;
}

std::int64_t OrderedState::groupHashOf(Row row) { return order_.groupHashOf(row); }

double OrderedState::distance(Row left, Row right) { return order_.distance(left, right); }

bool OrderedState::same(Row left, Row right, const std::vector<std::size_t>& columns) {
  return layout_.format->same(left, right, columns);
}

delta::HeldEntry OrderedState::hold(const Entry& entry) { return order_.hold(entry); }

// A btree compares whole rows only if they have no null and one direction. So the rows that differ only in
// the tie-breaker are read first, then those that differ in the last key, and so on.
bool OrderedState::scanIndexed(Row row, std::optional<std::int64_t> number, bool backward,
                               Table::Visitor visit) {
  using enum Bound::Test;
  Bounds bounds{{Equal, Int64GetDatum(order_.groupHashOf(row))}};
  if (layout_.has_long_keys) bounds.push_back({Equal, BoolGetDatum(false)});
  if (!number) return table_.scanIndex(relations_.by_order, bounds, backward, visit);

  const auto scan_beyond = [&](Bound bound) {
    bounds.push_back(bound);
    const bool go_on = table_.scanIndex(relations_.by_order, bounds, backward, visit);
    bounds.pop_back();
    return go_on;
  };
  for (const StateLayout::SortKey& key : layout_.order)
    bounds.push_back(Bound::equalTo(row.values[key.position], row.nulls[key.position]));
  if (*number != (backward ? kFirst : kLast) &&
      !scan_beyond({backward ? Less : Greater, Int64GetDatum(*number)}))
    return false;
  for (auto key = layout_.order.rbegin(); key != layout_.order.rend(); ++key) {
    bounds.pop_back();
    const bool nulls_ahead = key->nulls_first == backward;
    if (row.nulls[key->position]) {
      if (!nulls_ahead && !scan_beyond({NotNull})) return false;
    } else if (!scan_beyond({key->descending != backward ? Less : Greater, row.values[key->position]}) ||
               (nulls_ahead && !scan_beyond({Null}))) {
      return false;
    }
  }
  return true;
}

bool OrderedState::scan(Row row, std::optional<std::int64_t> number, bool backward, Visitor visit) {
  if (layout_.has_runs) return scanRuns(row, number, backward, visit);
  LongEntries long_entries(*this, row, number, backward);
  return scanIndexed(row, number, backward,
                     [&](Row stored, RowId /*id*/) {
                       if (!order_.sameGroup(stored, row)) return true;
                       // Looking for more marked rows may overwrite this one's unpacked values.
                       const delta::HeldEntry held = long_entries.any() ? hold(entryOf(stored)) : nullptr;
                       return held ? long_entries.visitBefore(held.get(), visit) && visit(*held)
                                   : visit(entryOf(stored));
                     }) &&
         long_entries.visitBefore(nullptr, visit);
}

// Where the entry is stored, and its number.
std::optional<std::pair<RowId, std::int64_t>> OrderedState::locate(const Entry& entry, Row stored) {
  const std::size_t width = layout_.format->width();
  std::vector<std::size_t> positions{layout_.stored.size()};
  if (layout_.has_long_keys) positions.push_back(width + 1);
  for (const StateLayout::SortKey& key : layout_.order) positions.push_back(key.indexed);
  positions.push_back(layout_.isWindow() ? width : layout_.stored.size() + 1);
  RowBuffer key(positions.size());
  key.pick(stored, positions);
  std::optional<std::pair<RowId, std::int64_t>> found;
  table_.lookup(relations_.by_order, key.row(), static_cast<int>(positions.size()), [&](Row other, RowId id) {
    if (layout_.isWindow() ? agreement(other, entry.row) == Agreement::Ties
                           : same(other, entry.row, layout_.hashed))
      found = {id, entryOf(other).number};
    return !found;
  });
  return found;
}

RowId OrderedState::idOf(const Entry& entry, Row stored) {
  const auto found = locate(entry, stored);
  if (!found) raiseMissingRow(relations_.state);
  return found->first;
}

void OrderedState::forEachStored(FunctionRef<void(const Entry&, RowId)> visit) {
  table_.scan([&](Row stored, RowId id) {
    return visitRun(stored, false, [&](const Entry& entry) {
      visit(entry, id);
      return true;
    });
  });
}

void OrderedState::sampleGroups(Sink sink) {
  delta::HeldEntry last;
  forEachStored([&](const Entry& entry, RowId /*id*/) {
    if (last && order_.sameGroup(last->row, entry.row)) return;
    last = hold(entry);
    sink(last->row, 1);
  });
}

// From its first pages.
double OrderedState::estimateEntries() {
  constexpr double kEnough = 1000;
  double entries = 0;
  double pages = 0;
  std::optional<std::uint32_t> page;
  bool saw_all = true;
  table_.scan([&](Row stored, RowId id) {
    if (std::exchange(page, id.block) != id.block) {
      if (entries >= kEnough) return saw_all = false;
      ++pages;
    }
    return visitRun(stored, false, [&](const Entry& /*entry*/) { return ++entries > 0; });
  });
  return saw_all
             ? entries
             : entries / pages * pg::call(RelationGetNumberOfBlocksInFork, table_.relation(), MAIN_FORKNUM);
}

void OrderedState::addToCount(Row row, Weight weight, Table::Insert insert) {
  RowBuffer stored = storedForm({row, weight});
  const auto found = locate({row, 0}, stored.row());
  const Weight count = weight + (found ? found->second : 0);
  if (count < 0) raiseMissingRow(relations_.state);
  if (!found) return insert(stored.row());
  stored.set(layout_.format->width(), Int64GetDatum(count), false);
  count == 0 ? table_.erase(found->first) : table_.update(found->first, stored.row());
}

void OrderedState::addToCounts(delta::Change& change, FunctionRef<bool(Row, Weight)> is_stored) {
  const auto rows = [&](Sink sink) {
    forEachByGroup(change, [&](Row row, Weight weight) {
      if (is_stored(row, weight)) sink(row, weight);
    });
  };
  table_.load(change.size(), [&](Table::Insert insert) {
    if (layout_.has_runs) return mergeIntoRuns(rows, insert, change.size() < kManyRows);
    rows([&](Row row, Weight weight) { addToCount(row, weight, insert); });
  });
}

// A window gives each partition in order.
void OrderedState::addInIndexOrder(delta::Producer entries, RowSort& sort) {
  std::uint64_t position = 0;
  entries([&](Row row, Weight number) {
    SortKey key;
    if (layout_.keys.size() > 0) key << order_.groupHashOf(row);  // a key's first bytes sort fastest
    if (!layout_.isWindow()) order_.appendRanks(row, key);
    layout_.isWindow() ? key << ++position : key << tieOf({row, number});
    sort.add(key, row, number);
  });
}

// The index is then built without a sort, or changed a page at a time, and a group's rows lie side by side.
void OrderedState::inIndexOrder(delta::Producer entries, Sink sink) {
  if (layout_.isWindow() && layout_.keys.size() == 0) return entries(sink);
  RowSort sort(*layout_.format);
  addInIndexOrder(entries, sort);
  sort.forEach(sink);
}

void OrderedState::forEachByGroup(delta::Change& change, Sink sink) {
  change.size() == 1 ? change.forEach(sink) : inIndexOrder([&](Sink each) { change.forEach(each); }, sink);
}

void OrderedState::load(delta::Producer entries) {
  const auto sorted = [&](Sink sink) { inIndexOrder(entries, sink); };
  table_.load(std::nullopt, [&](Table::Insert insert) {
    if (layout_.has_runs) return mergeIntoRuns(sorted, insert, false);
    sorted([&](Row row, Weight number) { insert(storedForm({row, number}).row()); });
  });
}

void OrderedState::replace(delta::Producer entries, std::size_t spare) {
  if (layout_.isWindow()) clear();
  storeReserves(entries, spare, [&](delta::Producer chosen) {
    if (layout_.isWindow() || table_.neverWritten()) return load(chosen);
    RowBag difference(layout_.format);
    chosen(difference);
    forEachStored([&](const Entry& entry, RowId id) {
      isBound(entry) ? table_.erase(id) : difference.add(entry.row, -entry.number);
    });
    addToCounts(difference, [](Row /*row*/, Weight /*weight*/) { return true; });
  });
}

// Rows are merged by their hashes for as long as the groups are few, as that takes less time and no file.
void OrderedState::addToGroups(delta::Producer rows, delta::Change* output) {
  constexpr std::size_t kMostMergedRows = 50'000;
  RowBag merged(layout_.format);
  const auto fewer = [&](Sink sink) {
    rows([&](Row row, Weight weight) {
      merged.outgrows(kMostMergedRows) ? sink(row, weight) : merged.add(row, weight);
    });
    merged.forEach(sink);
  };
  RowSort sort(*layout_.format);
  addInIndexOrder(fewer, sort);
  const std::size_t count = merged.outgrows(kMostMergedRows) ? kMostMergedRows : merged.size();
  table_.load(output != nullptr ? std::optional(count) : std::nullopt, [&](Table::Insert insert) {
    mergeIntoRuns([&](Sink sink) { sort.forEach(sink); }, insert, output != nullptr && count < kManyRows,
                  output);
  });
  flush();
}

delta::HeldEntry OrderedState::find(Row row) {
  const RowBuffer stored = storedForm({row, 0});
  const std::size_t hash = layout_.stored.size() + 1;
  delta::HeldEntry found;
  table_.lookup(relations_.by_hash, {&stored.values[hash], &stored.nulls[hash]}, 1,
                [&](Row other, RowId /*id*/) {
                  if (same(other, row, layout_.hashed)) found = hold(entryOf(other));
                  return !found;
                });
  if (!found) raiseMissingRow(relations_.state);
  return found;
}

void OrderedState::insert(const Entry& entry) { table_.insert(storedForm(entry).row()); }

void OrderedState::update(const Entry& entry) {
  const RowBuffer stored = storedForm(entry);
  table_.update(idOf(entry, stored.row()), stored.row());
}

void OrderedState::erase(const Entry& entry) { table_.erase(idOf(entry, storedForm(entry).row())); }

void OrderedState::flush() { pg::seeOwnWrites(); }

}  // namespace kept::store

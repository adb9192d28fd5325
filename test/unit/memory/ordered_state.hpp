// An ordered state that needs no server. As in a real one, a window's writes are not seen before a flush.
#pragma once

#include "algebra/plan.hpp"
#include "change.hpp"

namespace kept::test {

class MemoryOrder final : public delta::OrderedState {
  using Entry = delta::Entry;
  using Row = delta::Row;
  using Stored = std::pair<Tuple, std::int64_t>;

 public:
  explicit MemoryOrder(const Plan& plan) : plan_(plan), properties_(propertiesOf(plan)) {}

  [[nodiscard]] Bag rows() const {
    Bag all;
    for (const auto& [row, number] : seen_)
      addTo(all, row, plan_.as<Window>() || plan_.as<Counts>() ? 1 : number);
    return all;
  }

  bool scan(Row row, std::optional<std::int64_t> number, bool backward, Visitor visit) override {
    std::vector<Stored> entries = seen_;
    if (backward) std::ranges::reverse(entries);
    const Entry from{row, number.value_or(0)};
    return std::ranges::all_of(entries, [&](const Stored& stored) {
      const RowOf values(stored.first);
      const Entry entry{values.row(), stored.second};
      const bool beyond = !number || (backward ? precedes(entry, from) : precedes(from, entry));
      return agreement(entry.row, row) == Agreement::None || !beyond || visit(entry);
    });
  }

  Agreement agreement(Row left, Row right) override {
    const auto agree = [&](const Keys& keys) {
      return pick(tuple(left), plan_.columns, columnsOf(keys)) ==
             pick(tuple(right), plan_.columns, columnsOf(keys));
    };
    return !agree(properties_.groups) ? Agreement::None
           : agree(properties_.order) ? Agreement::Ties
                                      : Agreement::Group;
  }

  bool precedes(const Entry& left, const Entry& right) override {
    return isBefore({tuple(left.row), left.number}, {tuple(right.row), right.number});
  }

  double distance(Row /*left*/, Row /*right*/) override {
    throw std::logic_error("no frame here has a range");
  }

  bool same(Row left, Row right, const std::vector<std::size_t>& columns) override {
    return std::ranges::all_of(columns, [&](std::size_t i) { return tuple(left)[i] == tuple(right)[i]; });
  }

  delta::HeldEntry hold(const Entry& entry) override {
    struct Held : RowOf, Entry {
      Held(const Tuple& tuple, std::int64_t count) : RowOf(tuple), Entry{RowOf::row(), count} {}
    };
    return std::make_shared<Held>(tuple(entry.row), entry.number);
  }

  std::int64_t groupHashOf(Row /*row*/) override { return 0; }
  void forEachByGroup(delta::Change& change, delta::Sink sink) override { change.forEach(sink); }

  void sampleGroups(delta::Sink sink) override {
    for (const Stored& stored : seen_) sink(RowOf(stored.first).row(), 1);
  }

  // It stores every row, so no group is ever depleted.
  void refill(delta::Change& /*keys*/, delta::Producer /*rows*/, std::size_t /*spare*/) override {
    throw std::logic_error("a group is refilled that is stored whole");
  }

  void replace(delta::Producer entries, std::size_t /*spare*/) override {
    written_.clear();
    MemoryChange counted(plan_.columns.size());
    entries([&](Row row, std::int64_t number) {
      plan_.as<Window>() ? insert({row, number}) : counted.add(row, number);
    });
    plan_.as<Window>() ? flush() : apply(counted, counted);
  }

  void apply(delta::Change& change, delta::Sink /*depleted*/) override {
    Bag counts(written_.begin(), written_.end());
    for (const auto& [row, weight] : bagIn(change)) addTo(counts, row, weight);
    written_.assign(counts.begin(), counts.end());
    flush();
  }

  void addToGroups(delta::Producer groups, delta::Change* output) override {
    const std::size_t keys = properties_.groups.size();
    std::map<Tuple, Stored> sums;
    for (const Stored& stored : seen_) sums[tupleOf(RowOf(stored.first).row(), keys)] = stored;
    groups([&](Row row, std::int64_t weight) {
      auto& [sum, number] = sums[tupleOf(row, keys)];
      if (sum.empty()) sum = concat(tupleOf(row, keys), Tuple(plan_.columns.size() - keys, 0));
      for (std::size_t i = keys; i < sum.size(); ++i)
        sum[i] = sum[i].value() + weight * tuple(row)[i].value();
      number += weight;
    });
    const auto report = [&](std::int64_t weight) {
      for (const Stored& stored : seen_) {
        if (output != nullptr) output->add(RowOf(stored.first).row(), weight);
      }
    };
    report(-1);
    written_.clear();
    for (const auto& [key, stored] : sums) {
      if (stored.second != 0) written_.push_back(stored);
    }
    flush();
    report(1);
  }

  void clear() override { written_ = seen_ = {}; }

  delta::HeldEntry find(Row row) override {
    const std::size_t width = plan_.input()->columns.size();
    for (const auto& [stored, number] : seen_) {
      if (tupleOf(RowOf(stored).row(), width) == tupleOf(row, width))
        return hold({RowOf(stored).row(), number});
    }
    throw std::logic_error("a row was removed that was never there");
  }

  void insert(const Entry& entry) override { written_.emplace_back(tuple(entry.row), entry.number); }
  void update(const Entry& entry) override { placeOf(entry)->first = tuple(entry.row); }
  void erase(const Entry& entry) override { written_.erase(placeOf(entry)); }

  void flush() override {
    seen_ = written_;
    std::ranges::sort(seen_, [&](const Stored& left, const Stored& right) { return isBefore(left, right); });
  }

 private:
  [[nodiscard]] Tuple tuple(Row row) const { return tupleOf(row, plan_.columns.size()); }

  [[nodiscard]] bool isBefore(const Stored& left, const Stored& right) const {
    return test::precedes(left.first, right.first, plan_.columns, properties_.order) ||
           (!test::precedes(right.first, left.first, plan_.columns, properties_.order) &&
            left.second < right.second);
  }

  std::vector<Stored>::iterator placeOf(const Entry& entry) {
    const auto found = std::ranges::find_if(written_, [&](const Stored& stored) {
      return stored.second == entry.number &&
             agreement(RowOf(stored.first).row(), entry.row) == Agreement::Ties;
    });
    if (found == written_.end() || std::ranges::count(seen_, *found) == 0)
      throw std::logic_error("a row is written unseen");
    return found;
  }

  const Plan& plan_;
  const Properties properties_;
  std::vector<Stored> written_;
  std::vector<Stored> seen_;
};

}  // namespace kept::test

// Folds rows into an aggregate's groups. A group is read from its state when the first row touches
// it, and written back, in place, when all are done or memory is short. After that has happened once, the
// remaining rows are sorted by their groups' hashes, or a group would be written anew for nearly every row.
//
// A minimum or a percentile is looked up in an ordered input, which has had the whole change. So a group that
// is written before all rows are in is visited again at the end.
//
// A group's key is one of its rows' keys. Where equal keys can differ, as 1.0 and 1.00 do, the rows
// that have that very image are counted, and the group is stale once the last of them has left.
#include <array>
#include <deque>
#include <unordered_map>

#include "pg/process/memory_budget.hpp"
#include "row/row_bag.hpp"
#include "row/row_sort.hpp"
#include "store/state/operator_state.hpp"
#include "store/state/state_relation.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "port/pg_bswap.h"
}

namespace kept::store {

class OperatorState::Accumulator {
 public:
  Accumulator(OperatorState& state, delta::GroupValues values, delta::Change* output, delta::Change* stale)
      : state_(state),
        values_(values),
        layout_(state.layout_),
        output_(output),
        stale_(stale),
        key_(layout_.keys.size()),
        held_key_(layout_.keys.size()) {}

  void run(delta::Producer rows) {
    std::optional<RowSort> rest;
    rows([&](Row row, Weight weight) {
      if (rest) return rest->add(sortKeyOf(row), row, weight);
      if (!add(row, weight)) rest.emplace(layout_.input_format.value());
    });
    if (rest) rest->forEach([&](Row row, Weight weight) { add(row, weight); });
    finish();
  }

 private:
  // No group is in memory meanwhile.
  std::string sortKeyOf(Row row) {
    memory_.reset();
    const pg::InContext in_groups(memory_);
    key_.pick(row, layout_.input_key_positions);
    return (Packer() << pg_hton64(layout_.keys.hash(key_.row()))).bytes();
  }

  // Answers whether memory has sufficed.
  bool add(Row row, Weight weight) {
    const pg::InContext in_groups(memory_);
    key_.pick(row, layout_.input_key_positions);
    if (last_ == nullptr || !layout_.keys.equal(keyOf(*last_), key_.row())) last_ = &groupOf(key_.row());
    Group& group = *last_;
    if (!layout_.keys.exact()) countKey(group, weight);
    group.rows += weight;
    if (group.rows < 0) raiseMissingRow(RelationGetRelid(state_.table_.relation()));
    for (std::size_t i = 0; i < group.totals.size(); ++i) {
      std::array<Datum, 2> arguments{};
      bool any_null = false;
      for (std::size_t j = 0; j < layout_.calls[i].arguments.size(); ++j) {
        arguments[j] = row.values[layout_.calls[i].arguments[j]];
        any_null = any_null || row.nulls[layout_.calls[i].arguments[j]];
      }
      if (!any_null) group.totals[i]->add(arguments[0], arguments[1], weight);
    }
    if (!isFull()) return true;
    flush();
    return false;
  }

  void finish() {
    has_all_rows_ = true;
    const auto revisit = [&](Row key, Weight /*weight*/) {
      const pg::InContext in_groups(memory_);
      groupOf(key);
      if (isFull()) flush();
    };
    if (layout_.scalar) revisit(key_.row(), 1);
    if (unsettled_) unsettled_->forEach(revisit);
    const pg::InContext in_groups(memory_);
    flush();
  }

  struct Group {
    std::int64_t hash;
    const char* key = nullptr;  // an image
    std::int64_t rows = 0;
    std::int64_t rows_with_key = 0;
    std::optional<RowId> stored{};
    std::vector<std::unique_ptr<Total>> totals{};
  };

  [[nodiscard]] bool isFull() const {
    std::size_t overhead = sizeof(Group) + 64;
    for (const CallInfo& call : layout_.calls)
      overhead += call.accumulation.kind == query::Accumulation::Kind::Float ? 640 : 96;
    return memory_.bytes() + groups_.size() * overhead > groupsBudget();
  }

  // Answers whether the total is then current, or will be.
  bool settle(const Group& group, std::size_t call) {
    Total& total = *group.totals[call];
    if (!total.stale()) return true;
    if (!has_all_rows_) {
      if (!unsettled_) unsettled_.emplace(std::make_shared<const RowFormat>(layout_.keys.format()));
      unsettled_->add(keyOf(group), 1);
      return true;
    }
    total.settle([&](std::optional<Datum> from, bool backward, delta::ValueVisitor visit) {
      // A total keeps the values that it visits, and a query may give them in memory of its own.
      return values_(call, keyOf(group), from, backward,
                     [&, own = CurrentMemoryContext](Datum value, Weight copies) {
                       const pg::InContext in_own(own);
                       return visit(value, copies);
                     });
    });
    return !total.stale();
  }

  Row keyOf(const Group& group) {
    layout_.keys.format().decode(group.key, held_key_);
    return held_key_.row();
  }

  void setKey(Group& group, Row key) {
    layout_.keys.format().encode(key, image_);
    group.key = static_cast<const char*>(
        std::memcpy(memory_.allocate(image_.size() + 1), image_.data(), image_.size()));
  }

  void countKey(Group& group, Weight weight) {
    const RowFormat& format = layout_.keys.format();
    if (group.rows == 0) setKey(group, key_.row());
    if (format.same(keyOf(group), key_.row(), format.allColumns())) group.rows_with_key += weight;
  }

  Group& groupOf(Row key) {
    const std::int64_t hash = layout_.keys.hash(key);
    for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
      if (layout_.keys.equal(keyOf(*entry->second), key)) return *entry->second;
    }
    Group& group = groups_.emplace_back(Group{hash});
    by_hash_.emplace(hash, &group);
    for (const CallInfo& call : layout_.calls) group.totals.push_back(makeTotal(call));
    if (!state_.empty_) {
      state_.findGroup(key, hash, [&](Row stored, RowId id) {
        load(group, stored, id);
        return false;
      });
    }
    if (!group.stored) setKey(group, key);
    return group;
  }

  void load(Group& group, Row stored, RowId id) {
    group.stored = id;
    setKey(group, stored);
    if (output_ != nullptr) output_->add(stored, -1);
    Unpacker reader(bytesOf(stored.values[layout_.format->width() + 2]));
    group.rows = reader.next<std::int64_t>();
    if (!layout_.keys.exact()) group.rows_with_key = reader.next<std::int64_t>();
    std::size_t column = layout_.keys.size();
    for (const auto& total : group.totals) {
      total->load(reader, stored.nulls[column] ? std::nullopt : std::optional(stored.values[column]));
      ++column;
    }
  }

  void store(const Group& group, FunctionRef<void(Row)> insert) {
    if (group.rows == 0 && !layout_.scalar) {
      if (group.stored) state_.table_.erase(*group.stored);
      return;
    }
    RowBuffer row(layout_.format->width() + kHiddenColumns);
    row.pick(keyOf(group), layout_.keys.format().allColumns());
    Packer writer;
    writer << group.rows;
    if (!layout_.keys.exact()) writer << group.rows_with_key;
    bool stale = !layout_.keys.exact() && group.rows_with_key <= 0;
    std::size_t column = layout_.keys.size();
    for (const auto& total : group.totals) {
      stale = !settle(group, column - layout_.keys.size()) || stale;
      const auto result = total->result();
      row.set(column++, result.value_or(0), !result);
      total->save(writer);
    }
    row.set(column, Int64GetDatum(group.hash), false);
    row.set(column + 1, 0, false);
    row.set(column + 2, byteaOf(writer.bytes()), false);

    if (output_ != nullptr) output_->add(row.row(), 1);
    if (stale && stale_ != nullptr) stale_->add(row.row(), 1);
    group.stored ? state_.table_.update(*group.stored, row.row()) : insert(row.row());
  }

  void storeAll(FunctionRef<void(Row)> insert) {
    pg::Arena results("pg_kept results");
    for (const Group& group : groups_) {
      pg::checkForInterrupts();
      const pg::InContext in_results(results);
      store(group, insert);
      results.reset();
    }
  }

  void flush() {
    if (state_.empty_ && has_all_rows_) {
      state_.table_.load([&](FunctionRef<void(Row)> insert) { storeAll(insert); });
    } else {
      storeAll([&](Row row) { state_.table_.insert(row); });
    }
    state_.empty_ = false;
    last_ = nullptr;
    by_hash_.clear();
    groups_.clear();
    memory_.reset();
    pg::seeOwnWrites();
  }

  OperatorState& state_;
  delta::GroupValues values_;
  const StateLayout& layout_;
  delta::Change* output_;
  delta::Change* stale_;
  pg::Arena memory_{"pg_kept groups"};
  std::deque<Group> groups_;
  std::unordered_multimap<std::int64_t, Group*> by_hash_;
  Group* last_ = nullptr;  // a group's rows often come together
  RowBuffer key_;
  RowBuffer held_key_;
  std::string image_;
  bool has_all_rows_ = false;
  std::optional<RowBag> unsettled_;
};

void OperatorState::accumulate(delta::Producer rows, delta::GroupValues values, delta::Change* output,
                               delta::Change* stale) {
  Accumulator(*this, values, output, stale).run(rows);
}

}  // namespace kept::store

// Folds rows into an aggregate's groups. A group is read from its state when the first row touches it, and
// written back, in place, when all are done. Once memory is short, the rows of any further groups are sorted
// by their groups' hashes, and folded afterwards.
//
// A minimum or a percentile is looked up in an ordered input, which has had the whole change. So if the
// groups in memory grow so much that they must be written before all rows are in, they are visited again at
// the end.
//
// A group's key is one of its rows' keys. Where equal keys can differ, as 1.0 and 1.00 do, the rows
// that have that very image are counted, and the group is stale once the last of them has left.
#include <array>

#include "pg/process/memory_budget.hpp"
#include "row/row_bag.hpp"
#include "row/row_sort.hpp"
#include "store/state/group_table.hpp"
#include "store/state/operator_state.hpp"
#include "store/state/state_relation.hpp"

#include "pg/postgres.hpp"

namespace kept::store {

class OperatorState::Accumulator {
 public:
  Accumulator(OperatorState& state, delta::GroupValues values, delta::Change* output, delta::Change* stale)
      : state_(state),
        values_(values),
        layout_(state.layout_),
        counts_rows_(layout_.plan.as<algebra::Totals>()->countsRows()),
        output_(output),
        stale_(stale),
        key_(layout_.keys.size()),
        held_key_(layout_.keys.size()) {
    for (const CallInfo& call : layout_.calls)
      group_bytes_ += call.accumulation.kind == query::Accumulation::Kind::Float ? 896 : 96;
  }

  void run(delta::Producer rows) {
    if (layout_.scalar) visit(key_.row());
    rows([&](Row row, Weight weight) { add(row, weight); });
    has_all_rows_ = true;
    if (state_.empty_) {
      state_.table_.load(std::nullopt, [&](Insert insert) { finish(insert); });
    } else {
      finish([&](Row row) { state_.table_.insert(row); });
    }
    state_.empty_ = false;
    pg::seeOwnWrites();
  }

 private:
  using Insert = Table::Insert;

  struct Group {
    std::int64_t hash;
    const char* key = nullptr;  // an image
    std::int64_t rows = 0;
    std::int64_t rows_with_key = 0;
    std::optional<RowId> stored{};
    std::vector<std::unique_ptr<Total>> totals{};
  };

  [[nodiscard]] std::size_t bytes() const { return memory_.bytes() + groups_.size() * group_bytes_; }

  // Leaves the row's key in `key_`.
  std::int64_t hashOf(Row row) {
    key_.pick(row, layout_.input_key_positions);
    return layout_.keys.hash(key_.row());
  }

  // Among the rows that must wait, removals stay before additions.
  void add(Row row, Weight weight) {
    const std::int64_t hash = hashOf(row);
    Group* const known = find(key_.row(), hash);
    if (rest_ && known == nullptr) return rest_->add(SortKey() << hash << (weight > 0), row, weight);
    fold(row, weight, hash, known);
    const std::size_t held = bytes();
    if (held <= groupsBudget() / 2) return;
    if (!rest_) rest_.emplace(layout_.input_format.value());
    if (held <= groupsBudget()) return;
    state_.empty_ = false;
    flush([&](Row stored) { state_.table_.insert(stored); });
  }

  void fold(Row row, Weight weight, std::int64_t hash, Group* known) {
    const pg::InContext in_groups(memory_);
    Group& group = known != nullptr ? *known : addGroup(key_.row(), hash);
    if (!layout_.keys.exact()) countKey(group, weight);
    group.rows += counts_rows_ ? weight : 0;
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
  }

  void visit(Row key) {
    const pg::InContext in_groups(memory_);
    if (const std::int64_t hash = layout_.keys.hash(key); find(key, hash) == nullptr) addGroup(key, hash);
  }

  void finish(Insert insert) {
    flush(insert);
    std::int64_t hash = 0;
    const auto fold_next = [&](Row row, Weight weight) {
      const std::int64_t before = std::exchange(hash, hashOf(row));
      if (hash != before && (groups_.size() >= kGroupsAtOnce || bytes() > groupsBudget() / 2)) flush(insert);
      fold(row, weight, hash, find(key_.row(), hash));
    };
    if (rest_) rest_->forEach(fold_next);
    flush(insert);
    const auto revisit = [&](Row key, Weight /*weight*/) {
      visit(key);
      if (bytes() > groupsBudget()) flush(insert);
    };
    if (unsettled_) unsettled_->forEach(revisit);
    flush(insert);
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

  Group* find(Row key, std::int64_t hash) {
    return groups_.find(hash, [&](const Group& group) {
      return layout_.keys.isUnique(hash) || layout_.keys.equal(keyOf(group), key);
    });
  }

  Group& addGroup(Row key, std::int64_t hash) {
    Group& group = groups_.add({hash});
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

  void store(const Group& group, Insert insert) {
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

  void flush(Insert insert) {
    if (groups_.size() == 0) return;
    for (const Group& group : groups_) {
      pg::checkForInterrupts();
      const pg::InContext in_results(results_);
      store(group, insert);
      results_.reset();
    }
    groups_.clear();
    memory_.reset();
    if (!state_.empty_) pg::seeOwnWrites();
  }

  static constexpr std::size_t kGroupsAtOnce = 1000;

  OperatorState& state_;
  delta::GroupValues values_;
  const StateLayout& layout_;
  bool counts_rows_;
  delta::Change* output_;
  delta::Change* stale_;
  pg::Arena memory_{"pg_kept groups"};
  GroupTable<Group> groups_;
  std::size_t group_bytes_ = sizeof(Group) + 64;  // besides those in memory_
  pg::Arena results_{"pg_kept results"};
  std::optional<RowSort> rest_;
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

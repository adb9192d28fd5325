// Ties are numbered from 1 with no gap, and SQL leaves their order open. So a new row takes the number of one
// that leaves with it, or else comes last, and a gap is filled by the last row. No other row moves, and
// `row_number() OVER ()` stays as it is.
#include "delta/ordered/window_rows.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

constexpr std::size_t kMostLeavers = 1000;  // that wait for a successor

// The columns that any result can rest on.
Columns columnsInUse(const Plan& plan, Builder& build) {
  const ColumnSet used = build.reads(plan);
  return {used.begin(), used.end()};
}

class Placer {
 public:
  explicit Placer(WindowChange& window) : window_(window), state_(window.state) {
    for (const ColumnId column : columnsInUse(window.plan, window.batch))
      used_.push_back(positionOf(window.plan.columns, column));
  }

  // Ties come together, and the old image of a row just before its new one.
  void operator()(Row row, Weight weight) {
    if (!ties_ || state_.agreement(ties_->row, row) != OrderedState::Agreement::Ties) {
      finish();
      ties_ = state_.hold({row, 0});
      count_.reset();
      unseen_writes_ = false;  // those are of other ties
    }
    for (; weight < 0; ++weight) {
      if (leavers_.size() == kMostLeavers) finish();
      leavers_.push_back(state_.hold({row, 0}));
    }
    for (; weight > 0; --weight) leavers_.empty() ? append(row) : overwrite(*takeLeaver(), row);
  }

  void finish() {
    while (!leavers_.empty()) remove(*takeLeaver());
  }

 private:
  void seeWrites() {
    if (std::exchange(unseen_writes_, false)) state_.flush();
  }

  HeldEntry takeLeaver() {
    seeWrites();
    HeldEntry stored = state_.find(leavers_.back()->row);
    leavers_.pop_back();
    return stored;
  }

  HeldEntry lastTie() {
    seeWrites();
    HeldEntry last;
    state_.scan(ties_->row, OrderedState::kLast, true, [&](const Entry& entry) {
      if (state_.agreement(entry.row, ties_->row) == OrderedState::Agreement::Ties) last = state_.hold(entry);
      return false;
    });
    count_ = last ? last->number : 0;
    return last;
  }

  void notePlace(const Entry& entry) {
    RowParts place;
    place.append(entry.row, 0, window_.width());
    place.append(entry.number);
    window_.places->add(place.row(), 1);
  }

  void append(Row row) {
    if (!count_) lastTie();
    const Entry entry{row, *(count_ = count_.value_or(0) + 1)};
    state_.insert(entry);
    window_.output->add(row, 1);
    notePlace(entry);
    unseen_writes_ = true;
  }

  // The results stay. They are still right unless a column in use differs.
  void overwrite(const Entry& old, Row inputs) {
    RowParts row;
    row.append(inputs, 0, window_.inputWidth());
    row.append(old.row, window_.inputWidth(), window_.width());
    state_.update({row.row(), old.number});
    window_.output->add(old.row, -1);
    window_.output->add(row.row(), 1);
    if (!state_.same(old.row, row.row(), used_)) notePlace(old);
    unseen_writes_ = true;
  }

  void remove(const Entry& old) {
    const HeldEntry last = lastTie();
    if (last->number != old.number) overwrite(old, last->row);
    state_.erase(*last);
    window_.output->add(last->row, -1);
    notePlace(*last);
    count_ = last->number - 1;
    unseen_writes_ = true;
  }

  WindowChange& window_;
  OrderedState& state_;
  std::vector<std::size_t> used_;
  HeldEntry ties_;
  std::optional<std::int64_t> count_;  // of those
  std::vector<HeldEntry> leavers_;
  bool unseen_writes_ = false;
};

}  // namespace

void placeRows(WindowChange& window, const ChangePtr& input) {
  const Plan& plan = window.plan;
  Batch& batch = window.batch;
  const auto build = [&] {
    const OrderedWindow& op = *plan.as<OrderedWindow>();
    const ChangeScan change = batch.argument(0, plan.input()->columns);
    PlanPtr rows =
        batch.padWithNulls(change.plan, concat(plan.columns, {*batch.scalars.asColumn(change.weight)}));
    Keys order = concat(concat(op.partition, op.order), op.presort);
    const Columns identity = op.identity.empty() ? columnsInUse(plan, batch) : op.identity;
    const Key by_weight = batch.scalars.groupingKey(rows->columns.back());
    if (!identity.empty())
      order.push_back(batch.scalars.imageKey(batch.columnFor(rows, batch.scalars.image(identity))));
    order.push_back(by_weight);
    return batch.weighted(makePlan(TopK{{}, order}, {rows}, rows->columns), plan.columns, change.weight);
  };
  Placer placer(window);
  batch.engine.run({&plan, {}}, {input}, build, placer);
  placer.finish();
  window.state.flush();
}

}  // namespace kept::delta

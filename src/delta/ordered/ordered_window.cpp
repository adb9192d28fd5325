// A window's rows are stored in its order, with their results. A change at a place p can alter only the rows
// whose frames reach p. Those, with a margin for their own frames, are a slice S, and
//
//   ΔW = W(S) − stored(S), without the margins.
//
// A rank or a running total reaches back to the start. It goes on from the result that is stored for the row
// before the slice, and slice follows slice until a row's results are those that it had: from there on the
// old results were computed from the same beginnings.
#include <numeric>

#include "delta/ordered/window_rows.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)
using Agreement = OrderedState::Agreement;

// What all of a window's calls need together.
struct Frames {
  std::vector<Frame::Resume> resumes;
  Reach before{.rows = 1};  // so that a slice has a row to go on from, and one to compare
  Reach after;
  bool resumed = false;

  Frames(const Window& op, Scalars& scalars) {
    for (const Expr call : op.calls) {
      const Frame frame = scalars.frameOf(call, op.frame, op.order);
      resumes.push_back(frame.resume);
      resumed = resumed || frame.resume != Frame::Resume::No;
      widen(before, frame.before);
      widen(after, frame.after);
    }
  }

  static void widen(Reach& reach, const Reach& other) {
    reach = {std::max(reach.rows, other.rows), std::max(reach.groups, other.groups),
             std::max(reach.distance, other.distance), reach.all || other.all,
             reach.last_row || other.last_row};
  }
};

void applyCaps(const Plan& plan, RowParts& row) {
  const std::vector<std::int64_t>& caps = plan.as<OrderedWindow>()->caps;
  for (std::size_t i = 0, at = plan.input()->columns.size(); i < caps.size(); ++i, ++at) {
    if (caps[i] != OrderedWindow::kNoCap) row.values[at] = std::min<std::uintptr_t>(row.values[at], caps[i]);
  }
}

class SliceEvaluator {
 public:
  SliceEvaluator(WindowChange& window, const Frames& frames)
      : window_(window),
        frames_(frames),
        state_(window.state),
        results_(window.width() - window.inputWidth()) {
    std::iota(results_.begin(), results_.end(), window.inputWidth());
  }

  // Places come in order, and those whose reaches meet make one slice.
  void operator()(Row row, Weight /*weight*/) {
    const Entry place{row, static_cast<std::int64_t>(row.values[window_.width()])};
    if (first_ && state_.agreement(first_->row, row) == Agreement::None) finish();
    if (first_ && frames_.before.all) return;
    if (first_ && state_.precedes(*last_, place)) reachFromLatest();
    if (!first_ || state_.precedes(*last_, place)) {
      const HeldEntry start = furthest(place, true, frames_.after);
      if (first_ && state_.precedes(*last_, *start)) finish();
      if (!first_) first_ = start;
      last_ = state_.hold(place);
    }
    latest_ = state_.hold(place);
  }

  void finish() {
    if (!first_) return;
    reachFromLatest();
    HeldEntry from = std::exchange(first_, nullptr);
    if (frames_.after.last_row && !state_.precedes(*last_, *edge(*from, false))) {
      from = edge(*from, true);
      done_ = nullptr;
    }
    if (done_ && state_.agreement(done_->row, from->row) != Agreement::None &&
        !state_.precedes(*done_, *from)) {
      if (!state_.precedes(*done_, *last_)) return;
      from = after(*done_);
    }
    for (std::int64_t least = 0; evaluate(*from, least); least = 2 * least + 16) from = after(*done_);
  }

 private:
  struct Slice {
    ChangePtr rows;           // the window's columns, each row's number, and its place in the slice
    std::int64_t margin = 0;  // the rows before those that are wanted
    std::int64_t wanted = 0;
    HeldEntry seed{};  // the last of the margin, unless the margin goes back to the start
  };

  HeldEntry after(const Entry& entry) { return state_.hold({entry.row, entry.number + 1}); }

  void reachFromLatest() {
    if (!latest_) return;
    const HeldEntry end = furthest(*std::exchange(latest_, nullptr), false, frames_.before);
    if (state_.precedes(*last_, *end)) last_ = end;
  }

  // Visits the entries within reach of a place. Answers whether the partition ended first.
  bool walk(const Entry& from, bool backward, const Reach& reach, FunctionRef<void(const Entry&)> visit) {
    if (!reach.all && reach.rows == 0 && reach.groups < 0) return false;
    std::int64_t rows = 0;
    std::int64_t groups = 0;
    HeldEntry group;
    return state_.scan(from.row, from.number, backward, [&](const Entry& entry) {
      const bool is_peer =
          reach.groups >= 0 && state_.agreement(entry.row, group ? group->row : from.row) >= Agreement::Peers;
      if (!is_peer && !reach.all) {
        if (++groups > reach.groups && rows >= reach.rows &&
            (reach.distance < 0 || state_.distance(entry.row, from.row) > reach.distance))
          return false;
        if (reach.groups >= 0) group = state_.hold(entry);
      }
      ++rows;
      visit(entry);
      return true;
    });
  }

  HeldEntry furthest(const Entry& from, bool backward, const Reach& reach) {
    if (reach.all) return edge(from, backward);
    HeldEntry end = state_.hold(from);
    walk(from, backward, reach, [&](const Entry& entry) { end = state_.hold(entry); });
    return end;
  }

  // The first or last entry of a place's partition. The place itself, if that is empty.
  HeldEntry edge(const Entry& from, bool first) {
    HeldEntry end = state_.hold(from);
    state_.scan(from.row, std::nullopt, !first, [&](const Entry& entry) {
      end = state_.hold(entry);
      return false;
    });
    return end;
  }

  void add(Slice& slice, const Entry& entry, Row results, std::int64_t place) const {
    RowParts row;
    row.append(entry.row, 0, window_.inputWidth());
    row.append(results, window_.inputWidth(), window_.width());
    row.append(entry.number);
    row.append(place);
    slice.rows->add(row.row(), 1);
  }

  // Evaluates the rows from that place up to last_, and at least that many. Answers whether more must follow.
  bool evaluate(const Entry& from, std::int64_t least) {
    Slice slice{
        window_.batch.engine.newChange(concat(window_.plan.columns, window_.batch.circuit.integerColumns()))};
    HeldEntry end;
    const bool ended = state_.scan(from.row, from.number - 1, false, [&](const Entry& entry) {
      const bool is_peer =
          end && frames_.before.groups >= 0 && state_.agreement(end->row, entry.row) >= Agreement::Peers;
      if (slice.wanted >= least && !is_peer && state_.precedes(*last_, entry)) return false;
      add(slice, entry, entry.row, ++slice.wanted);
      end = state_.hold(entry);
      return true;
    });
    if (!end) return false;

    const bool from_start = walk(from, true, frames_.before, [&](const Entry& entry) {
      if (!slice.seed) slice.seed = state_.hold(entry);
      add(slice, entry, slice.seed->row, -slice.margin++);
    });
    if (from_start || !frames_.resumed) slice.seed = nullptr;
    std::int64_t place = slice.wanted;
    const auto follow = [&](const Entry& entry) { add(slice, entry, entry.row, ++place); };
    if (!ended && !walk(*end, false, frames_.after, follow) && frames_.after.last_row)
      follow(*edge(from, false));

    const bool last_differs = store(slice);
    done_ = end;
    return frames_.resumed && last_differs && !ended;
  }

  // columns: the slice's, and then the new results.
  PlanPtr queryOver(bool seeded) {
    Batch& batch = window_.batch;
    const Plan& plan = window_.plan;
    const Columns columns = concat(plan.columns, window_.batch.circuit.integerColumns());
    const Window& op = *plan.as<Window>();
    Window slice{{}, op.order, {batch.scalars.groupingKey(columns.back())}, op.frame, op.calls};
    for (std::size_t i = 0; seeded && i < op.calls.size(); ++i) {
      if (frames_.resumes[i] == Frame::Resume::ByArgument)
        slice.calls[i] =
            batch.scalars.resumed(op.calls[i], op.frame, columns.back(), plan.columns[results_[i]]);
    }
    const Columns all = concat(columns, batch.newColumns(op.calls));
    return batch.once(makePlan(slice, {batch.select(batch.argument(0, columns).plan, columns)}, all));
  }

  // Answers whether the last row's results have changed.
  bool store(const Slice& slice) {
    const std::size_t width = window_.width();
    std::vector<std::int64_t> at_seed(results_.size());
    bool differs = false;
    const auto receive = [&](Row old, Weight /*weight*/) {
      const auto place = static_cast<std::int64_t>(old.values[width + 1]);
      if (place == 0) std::copy_n(old.values + width + 2, at_seed.size(), at_seed.begin());
      if (place <= 0 || place > slice.wanted) return;
      RowParts row;
      row.append(old, 0, window_.inputWidth());
      row.append(old, width + 2, width + 2 + results_.size());
      for (std::size_t i = 0; slice.seed && i < results_.size(); ++i) resumeRank(slice, i, at_seed[i], row);
      applyCaps(window_.plan, row);
      differs = !state_.same(old, row.row(), results_);
      if (!differs) return;
      state_.update({row.row(), static_cast<std::int64_t>(old.values[width])});
      window_.output->add(old, -1);
      window_.output->add(row.row(), 1);
    };
    const bool seeded = slice.seed != nullptr;
    window_.batch.engine.run(
        {&window_.plan, {2, seeded ? 1U : 0U}}, {slice.rows}, [&] { return queryOver(seeded); }, receive);
    state_.flush();
    return differs;
  }

  void resumeRank(const Slice& slice, std::size_t call, std::int64_t at_seed, RowParts& row) const {
    const Frame::Resume resume = frames_.resumes[call];
    if (resume != Frame::Resume::Number && resume != Frame::Resume::Rank) return;
    const auto stored = static_cast<std::int64_t>(slice.seed->row.values[results_[call]]);
    const auto in_slice = static_cast<std::int64_t>(row.values[results_[call]]);
    const bool follows_peers = resume == Frame::Resume::Rank && in_slice != at_seed;
    row.values[results_[call]] = follows_peers ? stored - 1 + slice.seed->number + in_slice - slice.margin
                                               : stored + in_slice - at_seed;
  }

  WindowChange& window_;
  const Frames& frames_;
  OrderedState& state_;
  std::vector<std::size_t> results_;  // their positions
  HeldEntry first_;                   // of the slice that is being gathered,
  HeldEntry last_;                    // as far as is known without
  HeldEntry latest_;                  // what this place reaches
  HeldEntry done_;                    // the last row that was evaluated
};

class OrderedWindowOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr input = batch.claimedInput(plan);
    if (!input) return nullptr;
    const Columns places = concat(plan.columns, {batch.circuit.integerColumns()[0]});
    WindowChange window{plan, batch, batch.orderOf(plan), batch.engine.newChange(plan.columns),
                        batch.engine.newChange(places)};
    placeRows(window, input);
    if (window.places->size() == 0) return window.output;

    const Window& op = *plan.as<Window>();
    if (!frames_) frames_.emplace(op, batch.scalars);
    const auto in_order = [&] {
      const Keys order = concat(concat(op.partition, op.order),
                                concat(op.presort, {batch.scalars.groupingKey(places.back())}));
      return batch.once(
          makePlan(TopK{{}, order}, {batch.select(batch.argument(0, places).plan, places)}, places));
    };
    SliceEvaluator evaluator(window, *frames_);
    batch.engine.run({&plan, {1}}, {window.places}, in_order, evaluator);
    evaluator.finish();
    return window.output;
  }

  // Ties are numbered in the order in which they were evaluated.
  void rebuild(Batch& batch) override {
    OrderedState& state = batch.orderOf(plan);
    const bool has_caps = std::ranges::any_of(plan.as<OrderedWindow>()->caps,
                                              [](std::int64_t cap) { return cap != OrderedWindow::kNoCap; });
    state.replace(
        [&](Sink sink) {
          HeldEntry ties;
          std::int64_t number = 0;
          batch.readAll(batch.circuit.computed(plan), [&](Row row, Weight /*weight*/) {
            if (!ties || state.agreement(ties->row, row) != Agreement::Ties)
              std::tie(ties, number) = std::pair(state.hold({row, 0}), 0);
            if (!has_caps) return sink(row, ++number);
            RowParts capped;
            capped.append(row, 0, plan.columns.size());
            applyCaps(plan, capped);
            sink(capped.row(), ++number);
          });
        },
        0);
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    const Frames frames(*plan.as<Window>(), words.scalars());
    const char* how = frames.before.all ? "reads each partition in which a column that it uses changes"
                      : frames.resumed
                          ? "reads the rows around a change, and those after it whose results change"
                          : "reads the rows whose frames reach a change";
    return {"Window" + words.keys(" by ", groupKeys(plan)), how, "its rows, in order"};
  }

 private:
  std::optional<Frames> frames_;
};

const Registration<OrderedWindowOperator, OrderedWindow> kOrderedWindowOperator;

}  // namespace
}  // namespace kept::delta

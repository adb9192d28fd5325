// Counts, exact sums, min, max, percentiles and DISTINCT keep running totals for each group, so a change
// costs the same however large its group is:
//
//   totals'(k) = totals(k) + Σ weight × value, over the rows of ΔX in group k.
//
// When the last copy of a group's minimum goes, or its median moves, the next value comes from an index. Only
// where there is none is the group read again.
#include "delta/ordered/ordered.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class ValueReader {
 public:
  ValueReader(const Plan& plan, const std::vector<bool>& extremes, Batch& batch)
      : plan_(plan), op_(*plan.as<Totals>()), extremes_(extremes), batch_(batch) {}

  bool operator()(std::size_t call, Row key, std::optional<std::uintptr_t> from, bool backward,
                  ValueVisitor visit) {
    if (op_.orders[call] == 0) return false;
    if (op_.orders[call] == Totals::kByIndex) {
      readFirst(call, key, visit);
      return true;
    }
    const std::size_t width = op_.keys.size();
    boost::container::small_vector<std::uintptr_t, 8> values(key.values, key.values + width);
    boost::container::small_vector<bool, 8> nulls(key.nulls, key.nulls + width);
    values.push_back(from.value_or(0));
    nulls.push_back(!from);
    // A maximum that has left may have equals, as 1.0 has 1.00, so its search takes those in too.
    const std::int64_t start = backward && extremes_[call] ? OrderedState::kLast : OrderedState::kFirst;
    batch_.orderOf(*plan_.inputs[op_.orders[call]])
        .scan({values.data(), nulls.data()}, from ? std::optional(start) : std::nullopt, backward,
              [&](const Entry& entry) { return visit(entry.row.values[width], entry.number); });
    return true;
  }

 private:
  // It counts as one copy, so the index is asked again when any of them leaves.
  void readFirst(std::size_t call, Row key, ValueVisitor visit) {
    const ChangePtr keys = batch_.engine.newChange(columnsOf(op_.keys));
    keys->add(key, 1);
    const auto first = [&](PlanPtr rows) {
      Scalars& scalars = batch_.scalars;
      const Accumulable how = scalars.asAccumulable(op_.calls[call]).value();
      Key order = how.descending ? scalars.reversed(how.order) : how.order;
      order.column = scalars.asColumn(how.arguments.front()).value();
      rows = batch_.whereNotNull(std::move(rows), how.arguments.front());
      return makePlan(TopK{{}, {order}, 1}, {batch_.select(rows, {order.column})}, {order.column});
    };
    batch_.readEachGroup(plan_, call, keys, first,
                         [&](Row row, Weight /*weight*/) { visit(row.values[0], 1); });
  }

  const Plan& plan_;
  const Totals& op_;
  const std::vector<bool>& extremes_;
  Batch& batch_;
};

class TotalsOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr input = batch.claimedInput(plan);
    if (!input) return nullptr;
    for (std::size_t i = 1; i < plan.inputs.size(); ++i) batch.changeOf(*plan.inputs[i]);
    ValueReader values(plan, extremes(batch.scalars), batch);
    State& state = batch.stateOf(plan);
    const ChangePtr output = batch.engine.newChange(plan.columns);
    const ChangePtr stale = batch.engine.newChange(columnsOf(groupKeys(plan)));

    // Removals go first: a group that is emptied and filled again then starts afresh.
    const auto in_order = [&](Sink sink) {
      input->forEach([&](Row row, Weight weight) {
        if (weight < 0) sink(row, weight);
      });
      input->forEach([&](Row row, Weight weight) {
        if (weight > 0) sink(row, weight);
      });
    };
    state.accumulate(in_order, values, output.get(), stale.get());
    if (stale->size() == 0) return output;

    state.eraseGroups(*stale, [&](Row row, Weight weight) { output->add(row, -weight); });
    state.accumulate(
        [&](Sink sink) {
          batch.readGroups(
              plan, stale, [](PlanPtr rows) { return rows; }, sink);
        },
        values, output.get(), nullptr);
    return output;
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    const bool distinct = plan.as<Totals>()->calls.empty();
    return {(distinct ? "Distinct" : "Aggregate") + words.keys(distinct ? " on " : " by ", groupKeys(plan)),
            "running totals" + nextValues(words.scalars()),
            distinct ? "a count for each row" : "the totals of each group"};
  }

  void rebuild(Batch& batch) override {
    State& state = batch.stateOf(plan);
    state.clear();
    const auto rows = [&](Sink sink) {
      if (plan.as<Totals>()->countsRows()) readBuildingOrders(1, batch, sink);
    };
    state.accumulate(rows, ValueReader(plan, extremes(batch.scalars), batch), nullptr, nullptr);
  }

 private:
  // Reads the whole input, and builds the ordered inputs from this one on.
  void readBuildingOrders(std::size_t next, Batch& batch, Sink sink) {
    if (next == plan.inputs.size() || !plan.inputs[next]->as<Ordered>()->built_above)
      return batch.readAll(batch.current(plan.input()), sink);
    const Totals& op = *plan.as<Totals>();
    const Expr call = op.calls[std::ranges::find(op.orders, static_cast<int>(next)) - op.orders.begin()];
    const ColumnId value =
        batch.scalars.asColumn(batch.scalars.asAccumulable(call).value().arguments.front()).value();
    const auto rows = [&](Sink to_order) {
      const auto to_both = [&](Row row, Weight weight) {
        sink(row, weight);
        to_order(row, weight);
      };
      readBuildingOrders(next + 1, batch, to_both);
    };
    const auto values = [&](Sink to_order) {
      Batch::copy(rows, plan.input()->columns, concat(columnsOf(op.keys), {value}), Weigh::Same,
                  [&](Row row, Weight weight) {
                    if (!row.nulls[op.keys.size()]) to_order(row, weight);
                  });
    };
    rebuildOrder(*plan.inputs[next], values, batch);
  }

  // Which calls are a min or max that has its values stored in order.
  const std::vector<bool>& extremes(Scalars& scalars) {
    const Totals& op = *plan.as<Totals>();
    for (std::size_t i = extremes_.size(); i < op.calls.size(); ++i) {
      extremes_.push_back(op.orders[i] > 0 &&
                          scalars.asAccumulable(op.calls[i]).value().kind == Accumulable::Kind::Extreme);
    }
    return extremes_;
  }

  [[nodiscard]] std::string nextValues(Scalars& scalars) const {
    const Totals& op = *plan.as<Totals>();
    std::string words;
    for (std::size_t i = 0; i < op.calls.size(); ++i) {
      if (op.orders[i] == Totals::kByIndex)
        words = "; when a min or max leaves, the next comes from your index";
      if (op.orders[i] == 0 && scalars.asAccumulable(op.calls[i]).value().kind == Accumulable::Kind::Extreme)
        return "; reads a group whose min or max leaves";
    }
    return words;
  }

  std::vector<bool> extremes_;
};

const Registration<TotalsOperator, Totals> kTotalsOperator;

}  // namespace
}  // namespace kept::delta

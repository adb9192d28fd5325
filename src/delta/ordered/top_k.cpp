// For the partitions K that the change touches, ΔT = top(X' within K) − stored(K). Where the input is stored
// in order, that reads only the first rows of each.
//
// Otherwise, while no stored row is removed, every other old row still ranks behind them, so
//
//   top(X') = top(stored + additions),
//
// and only the removal of a stored row makes the input be read: through the user's index, or else whole.
#include "delta/ordered/leading_ties.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

// Gives the first rows of the partition that a row is in.
void readLeadingRows(const TopK& op, OrderedState& input, Row row, Sink sink) {
  std::int64_t wanted = op.limit.value_or(0);
  HeldEntry last;
  input.scan(row, std::nullopt, false, [&](const Entry& entry) {
    const bool ties = last && input.agreement(last->row, entry.row) == OrderedState::Agreement::Ties;
    if (wanted <= 0 && !ties) return false;
    sink(entry.row, op.with_ties ? entry.number : std::min(entry.number, wanted));
    wanted -= !op.dense ? entry.number : ties ? 0 : 1;
    if (op.with_ties && !ties) last = input.hold(entry);
    return wanted > 0 || op.with_ties;
  });
}

bool removesStoredRow(const Plan& plan, Change& input, Change& keys, Batch& batch) {
  const ChangePtr survivors = batch.engine.newChange(plan.columns);
  Weight stored = 0;
  batch.stateOf(plan).readGroups(keys, [&](Row row, Weight weight) {
    survivors->add(row, weight);
    stored += weight;
  });
  Batch::copy(input, plan.columns, plan.columns, Weigh::RemovalsOnly, *survivors);
  survivors->forEach([&](Row /*row*/, Weight weight) { stored -= std::max<Weight>(weight, 0); });
  return stored > 0;
}

class TopKOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr input = batch.claimedInput(plan);
    if (!input) return nullptr;
    if (plan.inputs.size() > 1 && plan.as<TopK>()->with_ties) return changeWithTies(plan, *input, batch);
    const ChangePtr keys = batch.touchedGroups(plan, *input);
    if (plan.inputs.size() > 1) return fromOrder(*keys, batch);
    if (plan.as<TopK>()->offset > 0 || removesStoredRow(plan, *input, *keys, batch))
      return plan.as<TopK>()->by_index ? fromIndex(keys, batch) : batch.regroup(plan, keys);

    const ChangePtr candidates = batch.engine.newChange(plan.columns);
    batch.stateOf(plan).readGroups(*keys, *candidates);
    Batch::copy(*input, plan.columns, plan.columns, Weigh::AdditionsOnly, *candidates);
    const auto build = [&] {
      const ChangeScan rows = batch.argument(0, plan.columns);
      const PlanPtr copies = makePlan(Unnest{batch.scalars.series(rows.weight)}, {rows.plan},
                                      concat(rows.plan->columns, {batch.scalars.newColumn(rows.weight)}));
      return batch.once(withInputs(plan, {batch.select(copies, plan.columns)}));
    };
    return batch.replaceGroups(plan, *keys, [&](Sink sink) {
      batch.engine.run({&plan, {}}, {candidates}, build, sink);
    });
  }

  void rebuild(Batch& batch) override {
    if (plan.inputs.size() == 1) return Operator::rebuild(batch);
    OrderedState& input = batch.orderOf(*plan.inputs[1]);
    const auto partitions = [&](Sink sink) { input.sampleGroups(sink); };
    batch.stateOf(plan).replace([&](Sink sink) { readPartitions(partitions, batch, sink); }, nullptr);
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    const char* how =
        plan.inputs.size() > 1      ? "reads the leading rows of each partition that a change touches"
        : plan.as<TopK>()->by_index ? "when a leading row leaves, the next comes from your index"
                                    : "reads a partition when one of its leading rows leaves";
    return {"Limit" + words.keys(" for each ", groupKeys(plan)), how, "the leading rows",
            plan.inputs.size() - 1};
  }

 private:
  ChangePtr fromOrder(Change& keys, Batch& batch) {
    batch.changeOf(*plan.inputs[1]);
    const auto partitions = [&](Sink sink) {
      Batch::pad(keys, columnsOf(groupKeys(plan)), plan.columns, sink);
    };
    return batch.replaceGroups(plan, keys, [&](Sink sink) { readPartitions(partitions, batch, sink); });
  }

  // Several of the rows may be in one partition, so each partition is named by its first row instead.
  void readPartitions(Producer rows, Batch& batch, Sink sink) {
    OrderedState& input = batch.orderOf(*plan.inputs[1]);
    const ChangePtr firsts = batch.engine.newChange(plan.columns);
    rows([&](Row row, Weight /*weight*/) {
      input.scan(row, std::nullopt, false, [&](const Entry& first) {
        firsts->add(first.row, 1);
        return false;
      });
    });
    const TopK& op = *plan.as<TopK>();
    firsts->forEach([&](Row row, Weight /*weight*/) {
      op.limit == 1 && !op.with_ties ? sink(row, 1) : readLeadingRows(op, input, row, sink);
    });
  }

  ChangePtr fromIndex(const ChangePtr& keys, Batch& batch) {
    TopK op = *plan.as<TopK>();
    op.partition.clear();
    const auto over = [&](PlanPtr rows) { return makePlan(op, {std::move(rows)}, plan.columns); };
    return batch.replaceGroups(plan, *keys,
                               [&](Sink sink) { batch.readEachGroup(plan, 0, keys, over, sink); });
  }
};

const Registration<TopKOperator, TopK> kTopKOperator;

}  // namespace
}  // namespace kept::delta

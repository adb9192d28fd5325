// While no stored row is removed, every other old row still ranks behind them, so
//
//   top(X') = top(stored + additions).
//
// Only the removal of a stored row makes the touched partitions be read again.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

// Whether an index below could give the rows in order.
bool keepsOrder(const Plan& node) {
  return node.as<Scan>() || isStateful(node) ||
         ((node.as<Project>() || node.as<Filter>()) && keepsOrder(*node.input()));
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
    const ChangePtr input = batch.changeOf(*plan.input());
    if (!input) return nullptr;
    const ChangePtr keys = batch.touchedGroups(plan, *input);
    if (plan.as<TopK>()->offset > 0 || removesStoredRow(plan, *input, *keys, batch))
      return batch.regroup(plan, keys);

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

  [[nodiscard]] Description describe(const Wording& words) const override {
    return {"Limit" + words.keys(" for each ", groupKeys(plan)),
            "new rows are ranked against the stored ones; the input is read again when one of those leaves",
            "the leading rows"};
  }

  [[nodiscard]] Lookups lookups(Scalars& scalars) const override {
    const TopK& op = *plan.as<TopK>();
    return lookupBy(op.partition.empty() && keepsOrder(*plan.input()) ? op.order : op.partition, scalars);
  }
};

}  // namespace

OperatorPtr makeTopK(const Plan& plan) { return std::make_unique<TopKOperator>(plan); }

}  // namespace kept::delta

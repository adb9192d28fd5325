// While no stored row is removed, every other old row still ranks behind them, so
//
//   top(X') = top(stored + additions).
//
// Only the removal of a stored row makes the touched partitions be read again.
#include "delta/batch.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

namespace {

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

}  // namespace

ChangePtr changeOfTopK(const Plan& plan, Batch& batch) {
  const ChangePtr input = batch.changeOf(*plan.input());
  if (!input) return nullptr;
  const ChangePtr keys = batch.touchedGroups(plan, *input);
  if (std::get<TopK>(plan.op).offset > 0 || removesStoredRow(plan, *input, *keys, batch))
    return regroup(plan, keys, batch);

  const ChangePtr candidates = batch.engine.newChange(plan.columns);
  batch.stateOf(plan).readGroups(*keys, *candidates);
  Batch::copy(*input, plan.columns, plan.columns, Weigh::AdditionsOnly, *candidates);
  const auto build = [&] {
    const ChangeScan rows = batch.argument(0, plan.columns);
    const PlanPtr copies = makePlan(Unnest{batch.scalars.series(rows.weight)}, {rows.plan},
                                    concat(rows.plan->columns, {batch.scalars.newColumn(rows.weight)}));
    return batch.once(withInputs(plan, {batch.select(copies, plan.columns)}));
  };
  return replaceGroups(
      plan, *keys,
      [&](Sink sink) {
        batch.engine.run({&plan, {}}, {candidates}, build, sink);
      },
      batch);
}

}  // namespace kept::delta

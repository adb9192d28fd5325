// Any aggregate and any window function: for the groups K that the change touches,
//
//   ΔG = G(X' within K) − stored(K).
//
// Subtracting G(X within K) instead would be wrong where the answer is open, as for an unordered
// string_agg or a float sum: it could retract a row that was never emitted.
#include "delta/batch.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

ChangePtr replaceGroups(const Plan& plan, Change& keys, Producer rows, Batch& batch) {
  State& state = batch.stateOf(plan);
  const ChangePtr difference = batch.engine.newChange(plan.columns);
  state.readGroups(keys, [&](Row row, Weight weight) { difference->add(row, -weight); });
  rows(*difference);
  state.apply(*difference);
  return difference;
}

ChangePtr regroup(const Plan& plan, const ChangePtr& keys, Batch& batch) {
  const auto over = [&](PlanPtr rows) { return makePlan(plan.op, {std::move(rows)}, plan.columns); };
  return replaceGroups(
      plan, *keys, [&](Sink sink) { batch.readGroups(plan, keys, over, sink); }, batch);
}

ChangePtr changeOfRegrouped(const Plan& plan, Batch& batch) {
  const ChangePtr input = batch.changeOf(*plan.input());
  return input ? regroup(plan, batch.touchedGroups(plan, *input), batch) : nullptr;
}

}  // namespace kept::delta

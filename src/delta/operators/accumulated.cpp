// count, exact sums, min, max and DISTINCT keep running totals for each group, so a change costs the
// same however large its group is. Only a value that leaves can defeat them: when the last copy of a
// group's minimum goes, the next one is unknown, and that group is read again.
#include "delta/batch.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

ChangePtr changeOfAccumulated(const Plan& plan, Batch& batch) {
  const ChangePtr input = batch.changeOf(*plan.input());
  if (!input) return nullptr;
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
  state.accumulate(in_order, output.get(), stale.get());
  if (stale->size() == 0) return output;

  state.eraseGroups(*stale, [&](Row row, Weight weight) { output->add(row, -weight); });
  state.accumulate(
      [&](Sink sink) {
        batch.readGroups(
            plan, stale, [](PlanPtr rows) { return rows; }, sink);
      },
      output.get(), nullptr);
  return output;
}

}  // namespace kept::delta

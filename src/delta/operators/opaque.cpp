// What has no rule is computed again whole, but only when something that it reads has changed.
// The operators above it get just the difference.
#include "delta/batch.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

ChangePtr changeOfOpaque(const Plan& plan, Batch& batch) {
  const Opaque& op = std::get<Opaque>(plan.op);
  const auto changed = [&](const Scan& source) { return batch.engine.sourceChanged(source); };
  if (std::none_of(op.sources.begin(), op.sources.end(), changed) &&
      !(op.reads_clock && batch.engine.clockMoved()))
    return nullptr;

  batch.engine.noteRecompute();
  const ChangePtr difference = batch.engine.newChange(plan.columns);
  const auto build = [&] { return batch.once(batch.circuit.computed(plan)); };
  batch.stateOf(plan).replace(
      [&](Sink sink) {
        batch.engine.run({&plan, {}}, {}, build, sink);
      },
      difference.get());
  return difference;
}

}  // namespace kept::delta

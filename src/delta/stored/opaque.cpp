// What has no rule is computed again whole, but only when something that it reads has changed.
// The operators above it get just the difference: ΔQ = Q' − stored.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class OpaqueOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const Opaque& op = *plan.as<Opaque>();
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

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    return {"Recompute", "computed whole when what it reads changes, because of " + plan.as<Opaque>()->reason,
            "its rows"};
  }
};

const Registration<OpaqueOperator, Opaque> kOpaqueOperator;

}  // namespace
}  // namespace kept::delta

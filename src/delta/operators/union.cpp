// Δ(X + Y) = ΔX + ΔY.
#include "delta/batch.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

ChangePtr changeOfUnion(const Plan& plan, Batch& batch) {
  ChangePtr output;
  for (const PlanPtr& input : plan.inputs) {
    const ChangePtr change = batch.changeOf(*input);
    if (!change) continue;
    if (!output) output = batch.engine.newChange(plan.columns);
    change->forEach(*output);
  }
  return output;
}

}  // namespace kept::delta

// Δ(X + Y) = ΔX + ΔY.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class UnionOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    ChangePtr output;
    for (const PlanPtr& input : plan.inputs) {
      const ChangePtr change = batch.changeOf(*input);
      if (!change) continue;
      if (!output) output = batch.engine.newChange(plan.columns);
      change->forEach(*output);
    }
    return output;
  }

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    return {"Union", "applied to the change"};
  }
};

const Registration<UnionOperator, UnionAll> kUnionOperator;

}  // namespace
}  // namespace kept::delta

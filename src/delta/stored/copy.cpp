// A stored copy takes its input's change as it is: ΔC = ΔX.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class CopyOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr change = batch.claimedInput(plan);
    if (change) batch.stateOf(plan).apply(*change);
    return change;
  }

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    return {"Copy", "follows its input's change", "its input, so that a join can look rows up"};
  }
};

const Registration<CopyOperator, Copy> kCopyOperator;

}  // namespace
}  // namespace kept::delta

// A stored copy, or an index, takes its input's change as it is: ΔC = ΔX.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class CopyOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr change = isKeyed() ? batch.changeOf(*plan.input()) : batch.claimedInput(plan);
    if (change) batch.stateOf(plan).apply(*change);
    return change;
  }

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    if (plan.as<Copy>())
      return {"Copy", "follows its input's change", "its input, so that a join can look rows up"};
    return {"Index", "follows the rows above", isKeyed() ? "each row's primary key" : "the columns in use",
            1};
  }

 private:
  // Each entry is then one source row's, which its writer has locked.
  [[nodiscard]] bool isKeyed() const { return plan.as<Index>() && plan.as<Index>()->primary_key != 0; }
};

const Registration<CopyOperator, Copy, Index> kCopyOperator;

}  // namespace
}  // namespace kept::delta

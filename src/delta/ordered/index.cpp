// An index takes its input's change as it is: ΔI = ΔX.
#include "delta/ordered/ordered.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class IndexOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr change = batch.claimedInput(plan);
    if (!change) return nullptr;
    const auto never_depleted = [](Row /*key*/, Weight /*weight*/) {};
    plan.as<Index>()->isOrdered() ? batch.orderOf(plan).apply(*change, never_depleted)
                                  : batch.stateOf(plan).apply(*change);
    return change;
  }

  void rebuild(Batch& batch) override {
    if (!plan.as<Index>()->isOrdered()) return Operator::rebuild(batch);
    rebuildOrder(plan, batch);
  }

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    return {"Index", "follows the rows above",
            plan.as<Index>()->primary_key != 0 ? "each row's primary key" : "the columns in use", 1};
  }
};

const Registration<IndexOperator, Index> kIndexOperator;

}  // namespace
}  // namespace kept::delta

// Any aggregate: for the groups K that the change touches,
//
//   ΔG = G(X' within K) − stored(K).
//
// Subtracting G(X within K) instead would be wrong where the answer is open, as for an unordered
// string_agg or a float sum: it could retract a row that was never emitted.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class AggregateOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr input = batch.claimedInput(plan);
    return input ? batch.regroup(plan, batch.touchedGroups(plan, *input)) : nullptr;
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    const Aggregate& op = *plan.as<Aggregate>();
    return {(op.calls.empty() ? "Distinct" : "Aggregate") +
                words.keys(op.calls.empty() ? " on " : " by ", op.keys),
            op.keys.empty() ? "reads all of its input" : "reads each group that a change touches",
            "its results"};
  }
};

const Registration<AggregateOperator, Aggregate> kAggregateOperator;

}  // namespace
}  // namespace kept::delta

// A window over a few rows, or in an order that no index can hold: for the partitions K that the change
// touches,
//
//   ΔW = W(X' within K) − stored(K).
//
// W(X within K) would not do for the stored rows, since ties may have been numbered another way.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class WindowOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr input = batch.claimedInput(plan);
    return input ? batch.regroup(plan, batch.touchedGroups(plan, *input)) : nullptr;
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    const Keys partition = groupKeys(plan);
    return {"Window" + words.keys(" by ", partition),
            partition.empty() ? "reads all of its input" : "reads each partition that a change touches",
            "its results"};
  }
};

const Registration<WindowOperator, Window> kWindowOperator;

}  // namespace
}  // namespace kept::delta

// An ordered copy takes its input's change as it is: ΔO = ΔX. The operator above it, which has claimed the
// same groups, steps through it.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class OrderedOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr change = batch.changeOf(*plan.input());
    if (change) batch.orderOf(plan).apply(*change);
    return change;
  }

  void rebuild(Batch& batch) override {
    batch.orderOf(plan).replace([&](Sink sink) { batch.readAll(batch.current(plan.input()), sink); });
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    return {"Order" + words.keys(" by ", plan.as<Ordered>()->order), "the next row is one step away",
            "each distinct row with its count"};
  }

  [[nodiscard]] bool servesReads() const override { return false; }
};

const Registration<OrderedOperator, Ordered> kOrderedOperator;

}  // namespace
}  // namespace kept::delta

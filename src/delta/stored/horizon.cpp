// A time that the view's clock has not been before. Its one row changes only if the clock is set back
// further:
//
//   ΔH = 0 while now ≥ H, and else {now − margin} − H.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

constexpr double kMargin = 86'400e6;  // a day, in the microseconds of a position

class HorizonOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    if (!batch.clockMoved()) return nullptr;
    const auto holds = [&] {
      const Expr stored = batch.scalars.reference(plan.columns.front());
      return batch.once(
          filter(batch.circuit.current(plan), {batch.scalars.inOrder(stored, plan.as<Horizon>()->now)}));
    };
    bool is_past = false;
    batch.engine.run({&plan, {}}, {}, holds, [&](Row /*row*/, Weight /*weight*/) { is_past = true; });
    if (is_past) return nullptr;
    const ChangePtr difference = batch.engine.newChange(plan.columns);
    setAnew(batch, difference.get());
    return difference;
  }

  void rebuild(Batch& batch) override { setAnew(batch, nullptr); }

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    return {"Horizon", "stays until the clock is set back by over a day",
            "a time; rows that it has passed for good are in no index"};
  }

 private:
  void setAnew(Batch& batch, Change* difference) {
    const Expr earlier = batch.scalars.linear(plan.as<Horizon>()->now, {1, -kMargin});
    const PlanPtr row = makePlan(Project{{earlier}}, {oneRow()}, plan.columns);
    batch.stateOf(plan).replace([&](Sink sink) { batch.readAll(row, sink); }, difference);
  }
};

const Registration<HorizonOperator, Horizon> kHorizonOperator;

}  // namespace
}  // namespace kept::delta

// With C(X, t) for the rows X beside a predicate's value at time t,
//
//   ΔC = C(ΔX, t) + (C(X', t') − C(X', t)),
//
// and the second part needs only the rows for which the value changed between t and t'.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class ClockedOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const Expr predicate = plan.as<Clocked>()->predicate;
    const Columns& columns = plan.input()->columns;
    const ChangePtr output = batch.engine.newChange(plan.columns);
    const auto emit = [&](const ChangePtr& rows, bool now, bool negated) {
      const auto build = [&] {
        const ChangeScan change = batch.argument(0, columns);
        const PlanPtr valued = batch.extend(change.plan, {plan.columns.back()},
                                            {now ? predicate : batch.scalars.atPreviousTime(predicate)});
        return batch.weighted(valued, plan.columns, negated ? batch.minus(change.weight) : change.weight);
      };
      batch.engine.run({&plan, {now ? 1U : 0U, negated ? 1U : 0U}}, {rows}, build, *output);
    };
    if (const ChangePtr input = batch.changeOf(*plan.input())) emit(input, false, false);
    if (!batch.engine.clockMoved()) return output;

    const auto find_crossing = [&] {
      Plans ranges;
      for (const Expr range : batch.scalars.changedWithTime(predicate))
        ranges.push_back(filter(batch.current(plan.input()), {range}));
      return batch.once(ranges.size() == 1 ? ranges.front() : makePlan(UnionAll{}, ranges, columns));
    };
    const ChangePtr crossing = batch.engine.newChange(columns);
    batch.engine.run({&plan, {}}, {}, find_crossing, *crossing);
    if (crossing->size() == 0) return output;
    emit(crossing, true, false);
    emit(crossing, false, true);
    return output;
  }

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    return {"Comparison with the time", "the rows between the old and the new bound are read"};
  }

  [[nodiscard]] Lookups lookups(Scalars& scalars) const override {
    const ColumnSet compared = scalars.columnsOf(plan.as<Clocked>()->predicate);
    if (compared.size() != 1) return {};
    return {{plan.input().get(), {scalars.reference(*compared.begin())}}};
  }
};

}  // namespace

OperatorPtr makeClocked(const Plan& plan) { return std::make_unique<ClockedOperator>(plan); }

}  // namespace kept::delta

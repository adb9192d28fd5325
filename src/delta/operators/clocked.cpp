// With C(X, t) for the rows X beside a predicate's value at time t,
//
//   ΔC = C(ΔX, t) + (C(X', t') − C(X', t)),
//
// and the second part needs only the rows for which the value changed between t and t'.
#include "delta/batch.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

ChangePtr changeOfClocked(const Plan& plan, Batch& batch) {
  const Expr predicate = std::get<Clocked>(plan.op).predicate;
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

}  // namespace kept::delta

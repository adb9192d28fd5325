#include "algebra/time/intervals.hpp"

#include "algebra/search.hpp"
#include "algebra/traits.hpp"

namespace kept::algebra {

// An index then has the row beside its interval. That is no gain for a few intervals, and too large for a
// product.
PlanPtr splitIntervals(const PlanPtr& plan, Scalars& scalars) {
  const auto traits = traitsOf(plan, scalars);
  Builder build(scalars);
  return rebuild(plan, [&](const PlanPtr& old, Plans inputs) {
    const PlanPtr node = withChangedInputs(old, std::move(inputs));
    const auto* op = node->as<Clocked>();
    const auto traits_of = [&](Expr value) {
      Exprs values{value};
      return traits.at(originOf(old->input(), values, scalars).get());
    };
    if (op == nullptr || !scalars.isCondition(op->predicate) || scalars.movesInSteps(op->predicate) ||
        traits_of(op->predicate).multiplies)
      return node;
    PlanPtr rows = node->input();
    const Expr split = scalars.withDaysApart(op->predicate, [&](Expr days) {
      return traits_of(days).bounded ? Expr() : scalars.reference(build.columnFor(rows, days));
    });
    if (rows == node->input()) return node;
    return build.select(makePlan(Clocked{split}, {rows}, concat(rows->columns, {node->columns.back()})),
                        node->columns);
  });
}

}  // namespace kept::algebra

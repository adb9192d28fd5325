// With C(X, t) for the rows X beside an expression's value at time t,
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
    if (const ChangePtr input = batch.changeOf(*plan.input())) emit(input, !batch.clockMoved(), false);
    if (plan.inputs.size() > 1) batch.changeOf(*plan.inputs[1]);
    if (!batch.clockMoved()) return output;

    const Columns domain = plan.inputs.size() > 1 ? plan.inputs[1]->columns : Columns();
    const ChangePtr parameters = batch.engine.newChange(domain);
    if (domain.empty()) {
      parameters->add({}, 1);
    } else {
      batch.engine.run(
          {&plan, {0}}, {}, [&] { return batch.once(batch.current(plan.inputs[1])); }, *parameters);
    }
    const ChangePtr crossing = batch.engine.newChange(columns);
    batch.engine.run(
        {&plan, {}}, {parameters}, [&] { return crossingRows(domain, batch); }, *crossing);
    if (crossing->size() == 0) return output;
    emit(crossing, true, false);
    emit(crossing, false, true);
    return output;
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    Scalars& scalars = words.scalars();
    const Expr predicate = plan.as<Clocked>()->predicate;
    const bool has_parameters = plan.inputs.size() > 1;
    if (!scalars.isCondition(predicate)) {
      return {"Value of the time", has_parameters
                                       ? "a step reads the rows that it concerns"
                                       : "a step reads all of its input, and nothing is read between steps"};
    }
    const char* how = has_parameters ? "reads the rows between each old and new bound"
                      : scalars.changedWithTime(predicate, {}).size() > 1
                          ? "reads the rows between the old and the new bound"
                      : scalars.movesInSteps(predicate)
                          ? "a step reads all of its input, and nothing is read between steps"
                          : "reads all of its input every second";
    return {"Comparison with the time", how};
  }

 private:
  // The argument has a row for each bound.
  PlanPtr crossingRows(const Columns& domain, Batch& batch) const {
    Scalars& scalars = batch.scalars;
    const Expr predicate = plan.as<Clocked>()->predicate;
    const Columns& columns = plan.input()->columns;
    Substitution values;
    Exprs same_parameters;
    if (!domain.empty()) {
      const Columns parameters = scalars.timeParameters(predicate);
      values = batch.renaming(parameters, {domain.begin() + 1, domain.end()});
      same_parameters = {scalars.withOperands(scalars.equalAs(scalars.imageKey(domain[0]), domain[0]),
                                              {scalars.image(parameters), scalars.reference(domain[0])})};
    }
    Plans ranges;
    for (const Expr range : scalars.changedWithTime(predicate, values)) {
      ranges.push_back(makePlan(Join{Join::Kind::Inner, concat(same_parameters, {range})},
                                {batch.argument(0, domain).plan, batch.current(plan.input())}, columns));
    }
    return batch.once(ranges.size() == 1 ? ranges.front() : makePlan(UnionAll{}, ranges, columns));
  }
};

const Registration<ClockedOperator, Clocked> kClockedOperator;

}  // namespace
}  // namespace kept::delta

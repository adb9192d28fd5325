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

    const ChangePtr crossing = batch.engine.newChange(columns);
    if (plan.inputs.size() == 1) {
      const auto build = [&] { return crossingRows(crossings(batch).all(), batch); };
      const ChangePtr no_parameters = batch.engine.newChange({});
      no_parameters->add({}, 1);
      batch.engine.run({&plan, {}}, {no_parameters}, build, *crossing);
    } else {
      findByParameters(batch, *crossing);
    }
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
                      : !scalars.changedWithTime(predicate, {}).ranges.empty()
                          ? "reads the rows between the old and the new bound"
                      : scalars.movesInSteps(predicate)
                          ? "a step reads all of its input, and nothing is read between steps"
                          : "reads all of its input every second";
    return {"Comparison with the time", how};
  }

 private:
  [[nodiscard]] Columns domain() const {
    return plan.inputs.size() > 1 ? plan.inputs[1]->columns : Columns();
  }

  Crossings crossings(Batch& batch) const {
    const Expr predicate = plan.as<Clocked>()->predicate;
    if (plan.inputs.size() == 1) return batch.scalars.changedWithTime(predicate, {});
    const Columns values = domain();
    return batch.scalars.changedWithTime(predicate, batch.renaming(batch.scalars.timeParameters(predicate),
                                                                   {values.begin() + 1, values.end()}));
  }

  // The planner might read all rows for the rest before it tests the gate. So that has a query of its own.
  void findByParameters(Batch& batch, Sink sink) const {
    const auto find = [&](std::uint64_t part, FunctionRef<Expr()> gate, FunctionRef<Exprs()> conditions) {
      const ChangePtr parameters = batch.engine.newChange(domain());
      const auto passing = [&] { return batch.once(filter(batch.current(plan.inputs[1]), {gate()})); };
      batch.engine.run({&plan, {part}}, {}, passing, *parameters);
      const auto rows = [&] { return crossingRows(conditions(), batch); };
      if (parameters->size() > 0) batch.engine.run({&plan, {part + 2}}, {parameters}, rows, sink);
    };
    const auto has_ranges = [&] { return batch.scalars.boolean(!crossings(batch).ranges.empty()); };
    const auto rest_gate = [&] { return crossings(batch).rest_gate; };
    find(0, has_ranges, [&] { return crossings(batch).ranges; });
    find(1, rest_gate, [&] { return Exprs{crossings(batch).rest}; });
  }

  // The argument has a row for each list of parameters.
  PlanPtr crossingRows(const Exprs& conditions, Batch& batch) const {
    Scalars& scalars = batch.scalars;
    const Columns& columns = plan.input()->columns;
    const Columns values = domain();
    Exprs same_parameters;
    if (!values.empty()) {
      const Columns parameters = scalars.timeParameters(plan.as<Clocked>()->predicate);
      same_parameters = {scalars.withOperands(scalars.equalAs(scalars.imageKey(values[0]), values[0]),
                                              {scalars.image(parameters), scalars.reference(values[0])})};
    }
    Plans ranges;
    for (const Expr range : conditions) {
      ranges.push_back(makePlan(Join{Join::Kind::Inner, concat(same_parameters, {range})},
                                {batch.argument(0, values).plan, batch.current(plan.input())}, columns));
    }
    return batch.once(ranges.size() == 1 ? ranges.front() : makePlan(UnionAll{}, ranges, columns));
  }
};

const Registration<ClockedOperator, Clocked> kClockedOperator;

}  // namespace
}  // namespace kept::delta

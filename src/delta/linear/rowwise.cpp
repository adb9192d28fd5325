// Filters, projections and set-returning functions work row by row, so Δf(X) = f(ΔX).
// A run of them is one query, or none if it only picks columns.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

bool isRowwise(const Plan& plan) { return plan.as<Filter>() || plan.as<Project>() || plan.as<Unnest>(); }

// The base's columns that the run's output repeats, if that is all that it does.
std::optional<Columns> pickedColumns(const std::vector<const Plan*>& run, Scalars& scalars) {
  Columns picked = run.front()->columns;
  for (const Plan* node : run) {
    const auto* op = node->as<Project>();
    if (!op) return std::nullopt;
    for (ColumnId& column : picked) {
      const auto source = scalars.asColumn(op->values[positionOf(node->columns, column)]);
      if (!source) return std::nullopt;
      column = *source;
    }
  }
  return picked;
}

PlanPtr overChange(const std::vector<const Plan*>& run, Batch& batch) {
  const ChangeScan change = batch.argument(0, run.back()->input()->columns);
  PlanPtr rows = change.plan;
  for (auto node = run.rbegin(); node != run.rend(); ++node) {
    const auto* op = (*node)->as<Project>();
    rows = op ? makePlan(Project{concat(op->values, {change.weight})}, {rows},
                         concat((*node)->columns, {*batch.scalars.asColumn(change.weight)}))
              : withInputs(**node, {rows});
  }
  return batch.weighted(rows, run.front()->columns, change.weight);
}

class RowwiseOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    std::vector<const Plan*> run{&plan};
    while (isRowwise(*run.back()->input()) && !batch.circuit.shared(*run.back()->input()))
      run.push_back(run.back()->input().get());
    const Plan& base = *run.back()->input();
    const auto picked = pickedColumns(run, batch.scalars);
    if (picked == base.columns) return batch.changeOf(base);
    const ChangePtr output = batch.engine.newChange(plan.columns);
    if (picked) {
      Batch::copy([&](Sink sink) { batch.stream(base, sink); }, base.columns, *picked, Weigh::Same, *output);
    } else if (const ChangePtr input = batch.changeOf(base)) {
      batch.engine.run(
          {&plan, {}}, {input}, [&] { return overChange(run, batch); }, *output);
    }
    return output;
  }

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    if (plan.as<Project>()) return {};
    return {plan.as<Filter>() ? "Filter" : "Set-returning function", "applied to the change"};
  }
};

const Registration<RowwiseOperator, Filter, Project, Unnest> kRowwiseOperator;

}  // namespace
}  // namespace kept::delta

#include "algebra/passes/leading_rows.hpp"

namespace kept::algebra {
namespace {

// The rows of a window's input that the results of each partition's first rows rest on.
PlanPtr leadingRows(const Window& op, const PlanPtr& input, RankBound bound, Scalars& scalars) {
  std::int64_t margin = 0;
  for (const Expr call : op.calls) {
    const Reach after = scalars.frameOf(call, op.frame, op.order).after;
    if (after.all || after.last_row || after.groups > 0 || after.distance >= 0) return input;
    bound.with_ties = bound.with_ties || after.groups == 0;
    margin = std::max(margin, after.rows);
  }
  if (op.order.empty() || (bound.with_ties && margin > 0)) return input;
  const Keys order = bound.with_ties ? op.order : concat(op.order, op.presort);
  return makePlan(TopK{op.partition, order, std::min(bound.limit, INT64_MAX / 2) + margin, 0, bound.with_ties,
                       bound.dense},
                  {input}, input->columns);
}

}  // namespace

PlanPtr underRankBound(const Plan& plan, const PlanPtr& input, const Exprs& conditions, Scalars& scalars) {
  const Window& op = *plan.as<Window>();
  const Columns results = addedColumns(plan);
  for (const Expr condition : conditions) {
    for (std::size_t i = 0; i < op.calls.size(); ++i) {
      if (const auto bound = scalars.rankBound(op.calls[i], results[i], condition))
        return leadingRows(op, input, *bound, scalars);
    }
  }
  return input;
}

PlanPtr underLimit(const TopK& limit, const PlanPtr& plan, Scalars& scalars) {
  const auto* op = plan->as<Window>();
  if (const auto* project = plan->as<Project>()) {
    TopK below = limit;
    for (Key& key : below.order)
      key.column = scalars.asColumn(project->values[positionOf(plan->columns, key.column)]).value_or(0);
    const auto computed = std::ranges::find(below.order, 0, &Key::column);
    below.order.erase(computed, below.order.end());
    return withInputs(*plan, {underLimit(below, plan->input(), scalars)});
  }
  const auto same = [](const Key& left, const Key& right) {
    return left.column == right.column && left.order == right.order && left.nulls_first == right.nulls_first;
  };
  if (op == nullptr || !op->partition.empty() ||
      std::ranges::mismatch(op->order, limit.order, same).in1 != op->order.end())
    return plan;
  return withInputs(
      *plan, {leadingRows(*op, plan->input(), {limit.limit.value_or(0) + limit.offset, true}, scalars)});
}

}  // namespace kept::algebra

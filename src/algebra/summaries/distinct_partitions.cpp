// `SELECT DISTINCT p, first_value(x) OVER (PARTITION BY p ORDER BY at)` has one row for each partition, but a
// new first row would change the window's result for all the others. So the window is given only the first.
// Likewise, totals over whole partitions become those of groups.
#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

bool areUsual(const Keys& keys, Scalars& scalars) {
  return std::ranges::all_of(
      keys, [&](const Key& key) { return key.equality == scalars.groupingKey(key.column).equality; });
}

// Null unless all that is read of the window's rows is the same throughout a partition.
PlanPtr oneRowEach(const Plan& window, const Exprs& values, Builder& build) {
  Scalars& scalars = build.scalars;
  const Window& op = *window.as<Window>();
  const Columns keys = columnsOf(op.partition);
  const Columns results = addedColumns(window);
  // Equal keys may be spelled in several ways, which an expression could tell apart.
  const auto is_same = [&](Expr value) {
    return within(scalars.columnsOf(value), setOf(scalars.asColumn(value) ? concat(keys, results) : results));
  };
  if (!std::ranges::all_of(values, is_same) || setOf(keys).size() < keys.size() ||
      !areUsual(op.partition, scalars))
    return nullptr;

  Aggregate totals{op.partition};
  for (const Expr call : op.calls) {
    if (const auto total = scalars.overPartition(call, op.frame, op.order)) totals.calls.push_back(*total);
  }
  if (totals.calls.size() == op.calls.size()) return makePlan(totals, window.inputs, concat(keys, results));
  const auto is_first = [&](Expr call) { return scalars.frameOf(call, op.frame, op.order).of_first_row; };
  if (!std::ranges::all_of(op.calls, is_first)) return nullptr;
  const TopK first{op.partition, concat(op.order, op.presort), 1};
  return withInputs(window, {makePlan(first, window.inputs, window.input()->columns)});
}

PlanPtr withOneRowEach(const PlanPtr& plan, const Exprs& values, Builder& build) {
  if (plan->as<Window>()) return oneRowEach(*plan, values, build);
  if (!plan->as<Project>()) return nullptr;
  const Substitution definitions = build.definitionsOf(*plan);
  const Exprs below = build.substitute(values, definitions);
  const PlanPtr input = withOneRowEach(plan->input(), below, build);
  if (!input) return nullptr;
  const ColumnSet read = build.reads(values);
  const Columns columns(read.begin(), read.end());
  return makePlan(Project{build.substitute(build.references(columns), definitions)}, {input}, columns);
}

}  // namespace

PlanPtr reduceDistinctPartitions(const PlanPtr& plan, Scalars& scalars) {
  Builder build(scalars);
  const auto parents = parentCounts(plan);
  return rebuild(plan, [&](const PlanPtr& old, Plans inputs) {
    const PlanPtr node = withChangedInputs(old, std::move(inputs));
    const auto* op = node->as<Aggregate>();
    if (op == nullptr || !op->calls.empty() || !areUsual(op->keys, scalars)) return node;
    // Another reader of the window must find its ties in the same order.
    for (const Plan* above = old.get(); above == old.get() || above->as<Project>();
         above = above->input().get()) {
      if (parents.at(above->input().get()) > 1) return node;
    }
    const PlanPtr input = withOneRowEach(node->input(), build.references(node->columns), build);
    return input ? withInputs(*node, {input}) : node;
  });
}

}  // namespace kept::algebra

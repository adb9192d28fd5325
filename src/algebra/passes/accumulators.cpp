// A Totals node reads each argument from a column. For f(DISTINCT x), the distinct values
// of x in each group are stored first, and reach the aggregate as extra rows whose other arguments
// are null.
#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

PlanPtr accumulate(const PlanPtr& plan, Aggregate op, Builder& build) {
  Scalars& scalars = build.scalars;
  std::vector<Accumulable> calls;
  for (const Expr call : op.calls) {
    const auto accumulable = scalars.asAccumulable(call);
    if (!accumulable) return plan;
    calls.push_back(*accumulable);
  }
  const auto is_distinct = [](const Accumulable& call) { return call.distinct.has_value(); };
  const bool mixed = std::any_of(calls.begin(), calls.end(), is_distinct);

  const Columns keys = columnsOf(op.keys);
  PlanPtr input = plan->input();
  Columns plain;
  Keys distinct_arguments;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    if (!calls[i].argument && !mixed) continue;
    const Expr value = calls[i].argument ? calls[i].argument : scalars.boolean(true);
    // Keys are not null in the extra rows, so there an argument needs a column of its own.
    const ColumnId column = mixed ? scalars.newColumn(value) : build.columnFor(input, value);
    if (mixed) input = build.extend(input, {column}, {value});
    op.calls[i] = scalars.callOver(op.calls[i], column);
    if (const auto& key = calls[i].distinct) {
      distinct_arguments.emplace_back(*key).column = column;
    } else {
      plain.push_back(column);
    }
  }

  if (!mixed) return makePlan(Totals{std::move(op)}, {input}, plan->columns);

  const Columns columns = concat(concat(keys, plain), columnsOf(distinct_arguments));
  Plans branches;
  if (!plain.empty())
    branches.push_back(build.padWithNulls(build.select(input, concat(keys, plain)), columns));
  for (const Key& argument : distinct_arguments) {
    const Totals values{{concat(op.keys, {argument})}};
    branches.push_back(build.padWithNulls(makePlan(values, {input}, columnsOf(values.keys)), columns));
  }
  return makePlan(Totals{std::move(op)},
                  {branches.size() == 1 ? branches.front() : makePlan(UnionAll{}, branches, columns)},
                  plan->columns);
}

}  // namespace

PlanPtr chooseAccumulators(const PlanPtr& plan, Scalars& scalars) {
  Builder build(scalars);
  return transform(plan, [&](const PlanPtr& node) {
    const auto* op = node->as<Aggregate>();
    return op ? accumulate(node, *op, build) : node;
  });
}

}  // namespace kept::algebra

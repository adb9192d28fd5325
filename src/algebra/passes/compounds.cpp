#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

// Counts each row's copies on both sides, and repeats the row as often as the two counts say.
PlanPtr expandSetOperation(const Plan& plan, const SetOperation& op, Builder& build) {
  Scalars& scalars = build.scalars;
  const Expr present = scalars.boolean(true);
  const Columns sides = build.newColumns({present, present});
  const Columns tagged = concat(plan.columns, sides);
  Plans inputs;
  Aggregate counting{op.keys};
  for (std::size_t i = 0; i < 2; ++i) {
    inputs.push_back(build.padWithNulls(
        build.extend(build.rename(plan.inputs[i], plan.columns), {sides[i]}, {present}), tagged));
    counting.calls.push_back(scalars.count(scalars.reference(sides[i])));
  }
  const Columns count_columns = build.newColumns(counting.calls);
  PlanPtr rows = makePlan(std::move(counting), {makePlan(UnionAll{}, inputs, tagged)},
                          concat(plan.columns, count_columns));

  const Exprs counts = build.references(count_columns);
  const bool is_except = op.kind == SetOperation::Kind::Except;
  const auto test = [&](Arithmetic how, Expr count) {
    return scalars.compute(how, count, scalars.integer(0));
  };
  Exprs conditions{test(Arithmetic::Greater, counts[0])};
  if (!is_except || !op.all)
    conditions.push_back(test(is_except ? Arithmetic::Equal : Arithmetic::Greater, counts[1]));
  rows = filter(rows, conditions);
  if (op.all) {
    const Expr copies =
        scalars.compute(is_except ? Arithmetic::Subtract : Arithmetic::Least, counts[0], counts[1]);
    rows =
        makePlan(Unnest{scalars.series(copies)}, {rows}, concat(rows->columns, {scalars.newColumn(copies)}));
  }
  return build.select(rows, plan.columns);
}

PlanPtr expandFullJoin(const Plan& plan, const Join& op, Builder& build) {
  const PlanPtr unmatched = join(Join::Kind::Anti, {plan.inputs[1], plan.inputs[0]}, op.conditions);
  return makePlan(
      UnionAll{},
      {join(Join::Kind::Left, plan.inputs, op.conditions), build.padWithNulls(unmatched, plan.columns)},
      plan.columns);
}

// The skipped rows are stored too, so that most changes are settled without reading the input.
PlanPtr expandOffset(const Plan& plan, const TopK& op) {
  const TopK head{op.partition, op.order, op.limit.value_or(0) + op.offset, 0, op.with_ties};
  return withInputs(plan, {makePlan(head, plan.inputs, plan.columns)});
}

}  // namespace

PlanPtr expandCompounds(const PlanPtr& plan, Scalars& scalars) {
  Builder build(scalars);
  return transform(plan, [&](const PlanPtr& node) {
    if (const auto* op = node->as<SetOperation>()) return expandSetOperation(*node, *op, build);
    if (const auto* op = node->as<Join>(); op && op->kind == Join::Kind::Full)
      return expandFullJoin(*node, *op, build);
    if (const auto* op = node->as<TopK>(); op && op->limit && op->offset > 0) return expandOffset(*node, *op);
    return node;
  });
}

}  // namespace kept::algebra

// Whether a row has a match changes far less often than the rows that it matches. Where the join is
// on equalities, the distinct values of the right side are stored: their change is then empty unless
// a value's first row came or its last row went, and no match is ever counted.
#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

struct Matcher {
  PlanPtr plan;
  Exprs conditions;
};

std::optional<Matcher> distinctValues(const PlanPtr& right, Exprs conditions, Builder& build,
                                      Catalog& catalog) {
  Scalars& scalars = build.scalars;
  const ColumnSet columns = setOf(right->columns);
  Exprs values;
  Columns value_columns;
  for (Expr& condition : conditions) {
    if (!intersects(scalars.columnsOf(condition), columns)) continue;
    auto sides = scalars.asEquality(condition);
    if (!sides) return std::nullopt;
    const bool right_first = intersects(scalars.columnsOf(sides->left), columns);
    Expr& value = right_first ? sides->left : sides->right;
    if (!within(scalars.columnsOf(value), columns) ||
        intersects(scalars.columnsOf(right_first ? sides->right : sides->left), columns)) {
      return std::nullopt;
    }
    values.push_back(value);
    value = scalars.reference(value_columns.emplace_back(scalars.newColumn(value)));
    condition = scalars.withOperands(condition, *sides);
  }
  const PlanPtr projected = makePlan(Project{values}, {right}, value_columns);
  if (catalog.isUnique(projected, value_columns)) return Matcher{projected, conditions};
  Keys keys;
  for (const ColumnId column : value_columns) keys.push_back(scalars.groupingKey(column));
  return Matcher{distinct(projected, keys), conditions};
}

Matcher matcherFor(const PlanPtr& right, const Exprs& conditions, Builder& build, Catalog& catalog) {
  if (auto matcher = distinctValues(right, conditions, build, catalog)) return *matcher;
  const PlanPtr copy = build.project(right, build.references(right->columns));
  return {copy, build.substitute(conditions, build.renaming(right->columns, copy->columns))};
}

}  // namespace

PlanPtr addMatchers(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  Builder build(scalars);
  return transform(plan, [&](const PlanPtr& node) {
    const auto* op = node->as<Join>();
    if (!op || op->kind == Join::Kind::Inner) return node;
    const Matcher matcher = matcherFor(node->inputs[1], op->conditions, build, catalog);
    if (op->kind != Join::Kind::Left)
      return makePlan(Join{op->kind, matcher.conditions}, {node->input(), matcher.plan}, node->columns);
    return makePlan(Join{op->kind, op->conditions, matcher.conditions}, concat(node->inputs, {matcher.plan}),
                    node->columns);
  });
}

}  // namespace kept::algebra

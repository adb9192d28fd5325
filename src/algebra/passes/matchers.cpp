// Whether a row has a match changes far less often than the rows that it matches. Where the join is
// on equalities, the distinct values of the right side are stored: their change is then empty unless
// a value's first row came or its last row went, and no match is ever counted. With one inequality
// beside them, a row has a match exactly if the greatest or least value matches it, so only that is stored.
#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

struct Matcher {
  PlanPtr plan;
  Exprs conditions;
};

// Has each condition on the right side read one value of it, from a column.
class MatchValues : Builder {
 public:
  MatchValues(const PlanPtr& right, Scalars& scalars)
      : Builder(scalars), right_(right), columns_(setOf(right->columns)) {}

  std::optional<Matcher> matcher(Exprs conditions, Catalog& catalog) {
    for (Expr& condition : conditions) {
      if (readsRight(condition) && !takeValue(condition)) return std::nullopt;
    }
    const PlanPtr rows = makePlan(Project{values_}, {right_}, value_columns_);
    if (catalog.isUnique(rows, columnsOf(equal_))) return Matcher{rows, conditions};
    if (!extreme_) return Matcher{distinct(rows, equal_), conditions};
    const PlanPtr known = filter(rows, {scalars.negate(scalars.isNull(scalars.reference(extreme_->column)))});
    return Matcher{makePlan(TopK{equal_, {*extreme_}, 1}, {known}, rows->columns), conditions};
  }

 private:
  bool readsRight(Expr expr) { return intersects(scalars.columnsOf(expr), columns_); }

  bool takeValue(Expr& condition) {
    const auto inequality = extreme_ ? std::nullopt : scalars.asInequality(condition);
    auto sides = inequality ? inequality->sides : scalars.asEquality(condition);
    if (!sides || readsRight(sides->left) == readsRight(sides->right)) return false;
    const bool is_left = readsRight(sides->left);
    Expr& value = is_left ? sides->left : sides->right;
    if (!within(scalars.columnsOf(value), columns_)) return false;
    values_.push_back(value);
    const Key key = scalars.groupingKey(value_columns_.emplace_back(scalars.newColumn(value)));
    if (inequality) {
      extreme_ = is_left == inequality->left_is_smaller ? key : scalars.reversed(key);
    } else {
      equal_.push_back(key);
    }
    value = scalars.reference(key.column);
    condition = scalars.withOperands(condition, *sides);
    return true;
  }

  const PlanPtr& right_;
  ColumnSet columns_;
  Exprs values_;
  Columns value_columns_;
  Keys equal_;
  std::optional<Key> extreme_;
};

Matcher matcherFor(const PlanPtr& right, const Exprs& conditions, Builder& build, Catalog& catalog) {
  if (auto matcher = MatchValues(right, build.scalars).matcher(conditions, catalog)) return *matcher;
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

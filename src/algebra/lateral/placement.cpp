// In `orders JOIN prices ON <item> AND prices.at = (SELECT max(at) ... WHERE at <= orders.at)` the subquery
// stands above the join, which pairs each order with all prices of its item. Beside the orders alone, its
// result is one more value to find the prices by.
#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

using Kind = Join::Kind;

bool isUnconditional(const Plan& plan) {
  const auto* op = plan.as<Join>();
  return op != nullptr && op->kind <= Kind::Left && op->conditions.empty() && plan.inputs.size() == 2;
}

class Placer : Builder {
 public:
  Placer(Scalars& scalars, Catalog& catalog) : Builder(scalars), catalog_(catalog), free_(scalars) {}

  PlanPtr rewrite(const PlanPtr& plan) {
    const auto* op = plan->as<Join>();
    if ((op == nullptr && !plan->as<Filter>()) || !free_.of(plan).empty()) return plan;
    PlanPtr placed = op == nullptr ? belowInnerJoin(*plan) : besideLeft(*plan);
    if (!placed && op != nullptr) placed = op->kind == Kind::Semi ? asInnerJoin(*plan) : besideRight(*plan);
    return placed ? select(placed, plan->columns) : plan;
  }

 private:
  struct Subquery {
    Kind kind;  // of its join
    PlanPtr rows;
  };

  // What the plan joins to each row of its first input, if that is exactly one row.
  std::optional<Subquery> subqueryOf(const Plan& plan) {
    if (!isUnconditional(plan)) return std::nullopt;
    const Subquery subquery{plan.as<Join>()->kind, plan.inputs[1]};
    const bool is_one =
        subquery.kind == Kind::Inner ? alwaysOneRow(*subquery.rows) : catalog_.isUnique(subquery.rows, {});
    return is_one ? std::optional(subquery) : std::nullopt;
  }

  // These give null where they do not apply.
  PlanPtr besideLeft(const Plan& plan) {
    const Join& op = *plan.as<Join>();
    PlanPtr left = plan.input();
    const bool is_outer = op.kind == Kind::Left || op.kind == Kind::Anti;
    const PlanPtr right = liftedFrom(plan.inputs[1], left, op.conditions, is_outer);
    return right ? withInputs(plan, {left, right}) : nullptr;
  }

  // The lateral plan without a subquery that reads only `outer`, which gains that. Deeper than an outer
  // join's own condition, one that is correlated by equalities alone is better shared by many outer rows.
  PlanPtr liftedFrom(const PlanPtr& plan, PlanPtr& outer, Exprs conditions, bool takes_any) {
    const ColumnSet own = setOf(outer->columns);
    if (!intersects(free_.of(plan), own) || (plan->inputs.size() != 1 && !plan->as<Join>())) return nullptr;
    const auto written = subqueryOf(*plan);
    if (written && intersects(free_.of(written->rows), own) &&
        (takes_any || hasOtherCorrelation(written->rows))) {
      if (const auto* op = plan->input()->as<Filter>()) conditions = concat(conditions, op->conditions);
      if (PlanPtr rows = readingOnly(written->rows, *outer, conditions)) {
        rows = project(rows, references(rows->columns));
        outer = beside(outer, {written->kind, rows}, conditions);
        return extend(plan->input(), written->rows->columns, references(rows->columns));
      }
    }
    Plans inputs = plan->inputs;
    inputs.front() = liftedFrom(plan->input(), outer,
                                plan->as<Filter>() ? plan->as<Filter>()->conditions : Exprs(), false);
    return inputs.front() ? withInputs(*plan, inputs) : nullptr;
  }

  PlanPtr besideRight(const Plan& plan) {
    const Exprs& conditions = plan.as<Join>()->conditions;
    const Plan& right = *plan.inputs[1];
    const auto written = conditions.empty() ? std::nullopt : subqueryOf(right);
    if (!written || !hasOtherCorrelation(written->rows) || !free_.of(right.input()).empty()) return nullptr;
    const PlanPtr rows = readingOnly(written->rows, *right.input(), conditions);
    return rows ? withInputs(plan, {plan.input(), beside(right.input(), {written->kind, rows}, conditions)})
                : nullptr;
  }

  // `x IN (a subquery of one row)` is `x = (that subquery)`.
  PlanPtr asInnerJoin(const Plan& plan) {
    const Exprs& conditions = plan.as<Join>()->conditions;
    if (conditions.empty() || !hasOtherCorrelation(plan.inputs[1]) || !catalog_.isUnique(plan.inputs[1], {}))
      return nullptr;
    return belowInnerJoin(*filter(join(Kind::Inner, plan.inputs, {}), conditions));
  }

  // A subquery that is correlated by equalities alone becomes an input of the join anyway.
  PlanPtr belowInnerJoin(const Plan& plan) {
    const Plan& joined = *plan.input();
    if (!isUnconditional(joined)) return nullptr;
    const Subquery subquery{joined.as<Join>()->kind, joined.inputs[1]};
    if (!hasOtherCorrelation(subquery.rows)) return nullptr;
    const ColumnSet results = setOf(subquery.rows->columns);
    for (const Expr condition : plan.as<Filter>()->conditions) {
      const auto sides = sidesOf(condition, results);
      if (!sides) continue;
      if (const PlanPtr rows = apartFrom(scalars.columnsOf(sides->right), joined.input(), subquery,
                                         plan.as<Filter>()->conditions))
        return withInputs(plan, {rows});
    }
    return nullptr;
  }

  // The plan with the subquery beside an input that has none of the `compared` columns. The conditions hold
  // of all rows that are wanted.
  PlanPtr apartFrom(const ColumnSet& compared, const PlanPtr& plan, const Subquery& subquery,
                    Exprs conditions) {
    const auto* op = plan->as<Join>();
    const bool inner = op != nullptr && op->kind == Kind::Inner;
    if (op == nullptr && !plan->as<Filter>()) return nullptr;
    if (op == nullptr || inner)
      conditions = concat(conditions, inner ? op->conditions : plan->as<Filter>()->conditions);
    Plans inputs = plan->inputs;
    for (std::size_t i = 0; i < (inner ? inputs.size() : 1); ++i) {
      const Subquery moved{subquery.kind, readingOnly(subquery.rows, *inputs[i], conditions)};
      if (!moved.rows || !free_.of(inputs[i]).empty()) continue;
      const bool is_apart = inner && !compared.empty() && !intersects(compared, setOf(inputs[i]->columns));
      const PlanPtr placed = is_apart
                                 ? beside(filter(inputs[i], ownOf(*inputs[i], conditions)), moved, conditions)
                                 : apartFrom(compared, inputs[i], moved, conditions);
      if (!placed) continue;
      inputs[i] = placed;
      return withInputs(*plan, inputs);
    }
    return nullptr;
  }

  // It is stored if further equalities tie it to the other side, so that one index has those and the result.
  PlanPtr beside(const PlanPtr& input, const Subquery& subquery, const Exprs& conditions) {
    const PlanPtr rows = join(subquery.kind, {input, subquery.rows}, {});
    const ColumnSet own = setOf(input->columns);
    const auto is_link = [&](Expr condition) {
      const auto sides = sidesOf(condition, own);
      return sides && !within(scalars.columnsOf(sides->right), own);
    };
    return std::ranges::any_of(conditions, is_link) ? makePlan(Copy{}, {rows}, rows->columns) : rows;
  }

  Exprs ownOf(const Plan& input, Exprs conditions) {
    const ColumnSet own = setOf(input.columns);
    std::erase_if(conditions, [&](Expr condition) { return !within(scalars.columnsOf(condition), own); });
    return conditions;
  }

  [[nodiscard]] bool readsOnly(Expr value, const ColumnSet& columns) const {
    const ColumnSet read = scalars.columnsOf(value);
    return !read.empty() && within(read, columns);
  }

  // Those of an equality, with the one first that reads only these columns.
  std::optional<Equality> sidesOf(Expr condition, const ColumnSet& columns) {
    auto sides = scalars.asEquality(condition);
    if (sides && !readsOnly(sides->left, columns)) std::swap(sides->left, sides->right);
    return sides && readsOnly(sides->left, columns) ? sides : std::nullopt;
  }

  bool hasOtherCorrelation(const PlanPtr& subquery) {
    const ColumnSet& outer = free_.of(subquery);
    const auto is_other = [&](Expr condition) {
      return intersects(scalars.columnsOf(condition), outer) && !scalars.asEquality(condition);
    };
    return !outer.empty() && std::ranges::any_of(nodesOf(subquery), [&](const Plan* node) {
      return node->as<Filter>() && std::ranges::any_of(node->as<Filter>()->conditions, is_other);
    });
  }

  // The subquery, correlated with this input alone. Its equalities with other values can take those that the
  // conditions make equal to them.
  PlanPtr readingOnly(const PlanPtr& subquery, const Plan& input, const Exprs& conditions) {
    const ColumnSet own = setOf(input.columns);
    ColumnSet others;
    std::ranges::set_difference(free_.of(subquery), own, std::inserter(others, others.end()));
    const auto type_of = [&](Expr value) { return scalars.nullLike(scalars.newColumn(value)); };
    const auto with_own = [&](Expr test) {
      auto sides = scalars.asEquality(test);
      for (const Expr condition : sides ? conditions : Exprs()) {
        const auto link = sidesOf(condition, others);
        if (!link || !readsOnly(link->right, own) || !scalars.same(type_of(link->left), type_of(link->right)))
          continue;
        for (Expr* side : {&sides->left, &sides->right}) {
          if (scalars.same(*side, link->left)) *side = link->right;
        }
      }
      return sides ? scalars.withOperands(test, *sides) : test;
    };
    const PlanPtr result = transform(subquery, [&](const PlanPtr& node) {
      if (!node->as<Filter>() || !intersects(reads(*node), others)) return node;
      return std::make_shared<const Plan>(withExpressions(*node, with_own));
    });
    return within(free_.of(result), own) ? result : nullptr;
  }

  Catalog& catalog_;
  FreeColumns free_;
};

}  // namespace

PlanPtr placeSubqueries(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  Placer placer(scalars, catalog);
  return transform(plan, [&](const PlanPtr& node) { return placer.rewrite(node); });
}

}  // namespace kept::algebra

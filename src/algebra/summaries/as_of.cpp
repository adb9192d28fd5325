// "The last price before each order" pairs an order with all earlier prices, and keeps only the nearest. And
// a total of all earlier rows is the running total at the nearest of them. Neither needs the other pairs.
#include "algebra/search.hpp"
#include "algebra/summaries/one_sided_join.hpp"

namespace kept::algebra {
namespace {

constexpr std::int64_t kMostRows = 1000;  // a change concerns that many rows of the window

// All that an operator reads of its input: the first rows of each group.
struct Wanted {
  Exprs groups;
  Exprs values;  // to sort by
  Keys order;    // their columns only give their types
  std::int64_t rows;
};

class AsOf : Builder {
 public:
  AsOf(Scalars& scalars, Catalog& catalog) : Builder(scalars), catalog_(catalog) {}

  PlanPtr rewrite(const PlanPtr& plan) {
    const auto wanted = wantedBy(*plan);
    if (const PlanPtr fewer = wanted ? cutDown(plan->input(), *wanted) : nullptr)
      return withInputs(*plan, {fewer});
    const PlanPtr totals = plan->as<Aggregate>() ? byRunningTotals(*plan) : nullptr;
    return totals ? totals : plan;
  }

 private:
  std::optional<Wanted> wantedBy(const Plan& plan) {
    if (const auto* op = plan.as<TopK>()) {
      if (!op->limit || op->with_ties || op->offset > 0 || *op->limit < 1 || *op->limit > kMostRows)
        return std::nullopt;
      return Wanted{references(columnsOf(op->partition)), references(columnsOf(op->order)), op->order,
                    *op->limit};
    }
    const auto* op = plan.as<Aggregate>();
    auto how =
        op != nullptr && op->calls.size() == 1 ? scalars.asAccumulable(op->calls.front()) : std::nullopt;
    if (!how || how->kind != Accumulable::Kind::Extreme) return std::nullopt;
    const Key order = how->descending ? scalars.reversed(how->order) : how->order;
    return Wanted{references(columnsOf(op->keys)), how->arguments, {order}, 1};
  }

  // These give null where they do not apply.
  PlanPtr cutDown(const PlanPtr& plan, Wanted wanted) {
    if (plan->as<Project>()) {
      for (Exprs* exprs : {&wanted.groups, &wanted.values}) *exprs = substitute(*exprs, definitionsOf(*plan));
      const PlanPtr input = cutDown(plan->input(), std::move(wanted));
      return input ? withInputs(*plan, {input}) : nullptr;
    }
    for (std::size_t i = 0; plan->as<Join>() && i < plan->inputs.size(); ++i) {
      auto join = OneSidedJoin::of(plan, i, scalars, catalog_);
      if (const PlanPtr fewer = join ? firstRows(*join, wanted) : nullptr)
        return select(fewer, plan->columns);
    }
    return nullptr;
  }

  // Beside one row of the other inputs, the rows must be in one group, and in an order of their own.
  PlanPtr firstRows(OneSidedJoin& join, const Wanted& wanted) {
    const ColumnSet own = setOf(join.rows->columns);
    Keys order;
    for (std::size_t i = 0; i < wanted.order.size(); ++i) {
      const Expr value = wanted.values[i];
      if (!intersects(scalars.columnsOf(value), own)) continue;
      if (!within(scalars.columnsOf(value), own) || !scalars.isIndexable(wanted.order[i], value) ||
          (order.empty() && !join.isBounded(value)))
        return nullptr;
      order.emplace_back(wanted.order[i]).column = columnFor(join.rows, value);
    }
    if (order.empty() || intersects(reads(wanted.groups), own)) return nullptr;

    const bool descends = order.front().order != scalars.groupingKey(order.front().column).order;
    auto starts = join.bounds;  // the others only cut the rows short
    std::erase_if(starts,
                  [&](const auto& bound) { return (bound.search.kind == Search::Kind::AtMost) != descends; });
    if (starts.empty()) return join.withFirstRows(order, wanted.rows);
    for (Key& key : order) key = scalars.reversed(key);
    return starts.size() == 1 ? join.withNearestRows(starts.front(), order, wanted.rows, {}, {}) : nullptr;
  }

  PlanPtr byRunningTotals(const Plan& plan) {
    Aggregate op = *plan.as<Aggregate>();
    Exprs keys = references(columnsOf(op.keys));
    PlanPtr pairs = plan.input();
    for (; pairs->as<Project>(); pairs = pairs->input()) {
      for (Exprs* exprs : {&keys, &op.calls}) *exprs = substitute(*exprs, definitionsOf(*pairs));
    }
    for (std::size_t i = 0; i < keys.size(); ++i) op.keys[i].column = scalars.asColumn(keys[i]).value_or(0);
    const Columns groups = columnsOf(op.keys);
    if (!pairs->as<Join>() || pairs->as<Join>()->kind != Join::Kind::Inner || pairs->inputs.size() != 2 ||
        groups.empty() || setOf(groups).size() < groups.size())
      return nullptr;
    const std::size_t outer = within(setOf(groups), setOf(pairs->input()->columns)) ? 0 : 1;
    const PlanPtr& others = pairs->inputs[outer];
    auto join = OneSidedJoin::of(pairs, 1 - outer, scalars, catalog_);
    if (!join || !within(setOf(groups), setOf(others->columns)) || !isOfOneColumn(*join, *others) ||
        !tellsRowsApart(others, groups))
      return nullptr;
    const PlanPtr rows = withTotals(*join, op.calls);
    const Columns results(plan.columns.begin() + std::ssize(groups), plan.columns.end());
    return rows ? rename(makePlan(op, {rows}, concat(groups, results)), plan.columns) : nullptr;
  }

  // The calls then only pass its results on.
  PlanPtr withTotals(OneSidedJoin& join, Exprs& calls) {
    const OneSidedJoin::Bound bound = join.bounds.front();
    const ColumnSet own = setOf(join.rows->columns);
    Exprs running;
    Columns results;
    for (Expr& call : calls) {
      const auto how = scalars.asAccumulable(call);
      if (how && how->kind == Accumulable::Kind::AnyValue && !intersects(scalars.columnsOf(call), own))
        continue;
      const auto total = within(scalars.columnsOf(call), own) ? scalars.asRunning(call) : std::nullopt;
      if (!total) return nullptr;
      running.push_back(*total);
      call = scalars.anyOf(scalars.reference(results.emplace_back(scalars.newColumn(call))));
    }
    const Key key = scalars.groupingKey(columnFor(join.rows, bound.value));
    const bool ascends = bound.search.kind == Search::Kind::AtMost;
    return join.withNearestRows(bound, {ascends ? key : scalars.reversed(key)}, 1, running, results);
  }

  // Then a change alters no more running totals than results. Other bounds may be far fewer than the rows.
  bool isOfOneColumn(const OneSidedJoin& join, const Plan& others) {
    const Inequality comparison = scalars.asInequality(join.bounds.front().condition).value();
    const bool is_left = scalars.same(comparison.sides.left, join.bounds.front().value);
    const auto source = sourceOf(*join.rows, join.bounds.front().value);
    return join.bounds.size() == 1 && source &&
           source == sourceOf(others, is_left ? comparison.sides.right : comparison.sides.left);
  }

  // The table and attribute that the value is.
  std::optional<std::pair<unsigned, int>> sourceOf(const Plan& plan, Expr value) {
    const auto column = scalars.asColumn(value);
    if (!column) return std::nullopt;
    if (const auto* scan = plan.as<Scan>())
      return std::pair(scan->relation, scan->attributes[positionOf(plan.columns, *column)]);
    if (plan.as<Project>()) return sourceOf(*plan.input(), scalars.substitute(value, definitionsOf(plan)));
    const auto has_it = [&](const PlanPtr& input) { return setOf(input->columns).contains(*column); };
    const auto input = std::ranges::find_if(plan.inputs, has_it);
    return input != plan.inputs.end() ? sourceOf(**input, value) : std::nullopt;
  }

  // A domain's image stands for its other keys.
  bool tellsRowsApart(const PlanPtr& rows, const Columns& columns) {
    Exprs values = references(columns);
    const Plan* leaf = leafOf(*rows, values, scalars);
    const auto is_among = [&](const Key& key) {
      return key.equality == 0 || contains(values, scalars.reference(key.column));
    };
    const Keys keys = leaf != nullptr && leaf->as<Aggregate>() ? groupKeys(*leaf) : Keys();
    return (keys.size() > 1 && keys.back().equality == 0 && std::ranges::all_of(keys, is_among)) ||
           catalog_.isUnique(rows, columns);
  }

  Catalog& catalog_;
};

}  // namespace

PlanPtr joinAsOf(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  AsOf as_of(scalars, catalog);
  return transform(plan, [&](const PlanPtr& node) { return as_of.rewrite(node); });
}

}  // namespace kept::algebra

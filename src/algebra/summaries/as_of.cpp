// "The last price before each order" pairs an order with all earlier prices, and keeps only the nearest. And
// a total of all earlier rows is the running total at the nearest of them. Neither needs the other pairs.
#include <utility>
#include "algebra/search.hpp"

#include "algebra/summaries/one_sided_join.hpp"
#include "algebra/traits.hpp"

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
    if (!pairs->as<Join>() || pairs->inputs.size() != 2 || groups.empty() ||
        setOf(groups).size() < groups.size())
      return nullptr;
    const std::size_t outer = within(setOf(groups), setOf(pairs->input()->columns)) ? 0 : 1;
    const PlanPtr& others = pairs->inputs[outer];
    auto join = OneSidedJoin::of(pairs, 1 - outer, scalars, catalog_);
    if (!join || !within(setOf(groups), setOf(others->columns)) || !isOfOneColumn(*join, others) ||
        !tellsRowsApart(others, groups))
      return nullptr;
    Exprs results;
    const PlanPtr rows = withTotals(*join, op.calls, results);
    return rows ? passOn(op, rows, results, join->bounds.front().value, plan.columns) : nullptr;
  }

  // A group has one row. Where a left join has padded that, the calls as written give the results.
  PlanPtr passOn(Aggregate op, const PlanPtr& rows, const Exprs& totals, Expr matched,
                 const Columns& columns) {
    const Exprs written = std::exchange(op.calls, {});
    Columns made = columnsOf(op.keys);
    Exprs values = references(made);
    const auto add = [&](Expr call) {
      return scalars.reference(made.emplace_back(scalars.newColumn(op.calls.emplace_back(call))));
    };
    const bool pads = rows->as<Join>()->kind == Join::Kind::Left;
    const Expr is_padded = pads ? scalars.isNull(add(scalars.anyOf(matched))) : Expr();
    for (std::size_t i = 0; i < written.size(); ++i) {
      const Expr value = add(totals[i] ? scalars.anyOf(totals[i]) : written[i]);
      values.push_back(pads && totals[i] ? scalars.choose(is_padded, add(written[i]), value) : value);
    }
    return makePlan(Project{values}, {makePlan(op, {rows}, made)}, columns);
  }

  // `totals` gets each call's running total, or nothing for a value of the outer row.
  PlanPtr withTotals(OneSidedJoin& join, const Exprs& calls, Exprs& totals) {
    const OneSidedJoin::Bound bound = join.bounds.front();
    const ColumnSet own = setOf(join.rows->columns);
    Exprs running;
    Columns results;
    for (const Expr call : calls) {
      Expr& total = totals.emplace_back();
      const auto how = scalars.asAccumulable(call);
      if (how && how->kind == Accumulable::Kind::AnyValue && !intersects(scalars.columnsOf(call), own))
        continue;
      const auto window_call = within(scalars.columnsOf(call), own) ? scalars.asRunning(call) : std::nullopt;
      if (!window_call) return nullptr;
      running.push_back(*window_call);
      total = scalars.reference(results.emplace_back(scalars.newColumn(call)));
    }
    const Key key = scalars.groupingKey(columnFor(join.rows, bound.value));
    const bool ascends = bound.search.kind == Search::Kind::AtMost;
    return join.withNearestRows(bound, {ascends ? key : scalars.reversed(key)}, 1, running, results);
  }

  // If each row is a bound too, a change alters no more running totals than results.
  bool isOfOneColumn(const OneSidedJoin& join, const PlanPtr& others) {
    const Searches bounds = scalars.searchesOf(join.bounds.front().condition, setOf(others->columns));
    if (join.bounds.size() > 1 || bounds.empty()) return false;
    const auto traits = traitsOf(others, scalars);
    const auto keeps_values = [&](const Plan& plan, const PlanPtr& input) {
      const auto* op = plan.as<Join>();
      if (op == nullptr) return plan.as<Aggregate>() != nullptr;
      const auto is_subquery = [&](const PlanPtr& other) {
        return other == input || traits.at(other.get()).has_domain;
      };
      return op->kind == Join::Kind::Inner ? std::ranges::all_of(plan.inputs, is_subquery)
                                           : op->kind == Join::Kind::Left && input == plan.input();
    };
    const auto source = sourceOf(*others, bounds.front().operand, keeps_values);
    return source && source == sourceOf(*join.rows, join.bounds.front().search.operand,
                                        [](const Plan& /*plan*/, const PlanPtr& /*input*/) { return true; });
  }

  // The table and attribute that the value is, if the operators on the way pass the test.
  std::optional<std::pair<unsigned, int>> sourceOf(
      const Plan& plan, Expr value, FunctionRef<bool(const Plan&, const PlanPtr& input)> passes) {
    const auto column = scalars.asColumn(value);
    if (!column) return std::nullopt;
    if (const auto* scan = plan.as<Scan>())
      return std::pair(scan->relation, scan->attributes[positionOf(plan.columns, *column)]);
    if (plan.as<Project>())
      return sourceOf(*plan.input(), scalars.substitute(value, definitionsOf(plan)), passes);
    const auto has_it = [&](const PlanPtr& input) { return setOf(input->columns).contains(*column); };
    const auto input = std::ranges::find_if(plan.inputs, has_it);
    return input != plan.inputs.end() && passes(plan, *input) ? sourceOf(**input, value, passes)
                                                              : std::nullopt;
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

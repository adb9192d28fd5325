// A total of all rows before each row is the running total at the nearest of them, so no other pair is
// needed.
#include <utility>

#include "algebra/search.hpp"
#include "algebra/summaries/one_sided_join.hpp"
#include "algebra/traits.hpp"

namespace kept::algebra {
namespace {

class RunningTotals : Builder {
 public:
  RunningTotals(Scalars& scalars, Catalog& catalog) : Builder(scalars), catalog_(catalog) {}

  // Null if the aggregate is no such total.
  PlanPtr rewrite(const Plan& plan) {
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

 private:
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
      return key.isCarried() || contains(values, scalars.reference(key.column));
    };
    const Keys keys = leaf != nullptr && leaf->as<Aggregate>() ? groupKeys(*leaf) : Keys();
    return (keys.size() > 1 && keys.back().isCarried() && std::ranges::all_of(keys, is_among)) ||
           catalog_.isUnique(rows, columns);
  }

  Catalog& catalog_;
};

}  // namespace

PlanPtr joinRunningTotals(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  RunningTotals totals(scalars, catalog);
  return transform(plan, [&](const PlanPtr& node) {
    const PlanPtr rewritten = node->as<Aggregate>() ? totals.rewrite(*node) : nullptr;
    return rewritten ? rewritten : node;
  });
}

}  // namespace kept::algebra

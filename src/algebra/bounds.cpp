#include "algebra/bounds.hpp"

#include "algebra/search.hpp"

namespace kept::algebra {

namespace {

// The keys of a summary's groups never move.
bool isResult(const Plan& summary, ColumnId column, Scalars& scalars) {
  Exprs values{scalars.reference(column)};
  const Plan* groups = leafOf(summary, values, scalars);
  return !within(scalars.columnsOf(values.front()), setOf(columnsOf(groupKeys(*groups))));
}

// Not a limit's row, nor a value that reads an aggregate only through tests, and so seldom changes.
bool isShownResult(const Plan& summary, ColumnId column, Scalars& scalars) {
  Exprs values{scalars.reference(column)};
  const Plan* groups = leafOf(summary, values, scalars);
  return groups->as<Aggregate>() &&
         !within(columnsOutsideTests(values.front(), scalars), setOf(columnsOf(groupKeys(*groups))));
}

}  // namespace

bool summarizes(const Plan& plan) {
  if (plan.as<Project>() || plan.as<Filter>() || plan.as<Indexed>()) return summarizes(*plan.input());
  return plan.as<Aggregate>() || (plan.as<TopK>() && plan.as<TopK>()->limit == 1);
}

ColumnSet columnsOutsideTests(Expr value, Scalars& scalars) {
  const Expr rest = scalars.replaceTests(
      value, [&](Expr test) { return scalars.asColumn(test) ? Expr() : scalars.boolean(true); });
  return scalars.columnsOf(rest);
}

bool hasThresholds(Expr comparison, const Columns& bounds, Scalars& scalars) {
  return !scalars.betweenBounds(comparison, Builder(scalars).renaming(bounds, bounds)).empty();
}

std::optional<JoinBound> boundOf(const Plan& join, std::size_t input, Scalars& scalars) {
  const Join& op = *join.as<Join>();
  const Plan& rows = *join.inputs[input];
  const bool inner = op.kind == Join::Kind::Inner;
  const Exprs& conditions = op.kind == Join::Kind::Left ? op.match_conditions : op.conditions;
  const auto finds_group = [&](Expr condition) {
    return scalars.asEquality(condition) && intersects(scalars.columnsOf(condition), setOf(rows.columns));
  };
  const bool may_have_keys =
      summarizes(rows) && (inner || op.one_match) && std::ranges::any_of(conditions, finds_group);
  const bool may_lack_keys = !inner || alwaysOneRow(rows);
  Builder build(scalars);
  for (std::size_t i = 0; i < conditions.size() && (may_have_keys || may_lack_keys); ++i) {
    JoinBound bound{rows.columns, conditions[i], conditions};
    const ColumnSet compared = scalars.columnsOf(conditions[i]);
    std::erase_if(bound.bounds, [&](ColumnId column) { return !compared.contains(column); });
    const auto moves = [&](ColumnId column) { return isResult(rows, column, scalars); };
    if (bound.bounds.empty() ||
        !(bound.bounds == rows.columns ? may_lack_keys
                                       : may_have_keys && std::ranges::all_of(bound.bounds, moves)))
      continue;
    bound.others.erase(bound.others.begin() + static_cast<std::ptrdiff_t>(i));
    const ColumnSet own = setOf(bound.bounds);
    if (!intersects(own, build.reads(bound.others)) && !(inner && intersects(own, setOf(join.columns))) &&
        hasThresholds(bound.comparison, bound.bounds, scalars))
      return bound;
  }
  return std::nullopt;
}

ResultReads resultReadsOf(const Plan& join, std::size_t input, Scalars& scalars) {
  const Join& op = *join.as<Join>();
  const Plan& rows = *join.inputs[input];
  const auto is_summary = [](const PlanPtr& each) { return summarizes(*each); };
  if (!summarizes(rows) || std::ranges::all_of(join.inputs, is_summary)) return ResultReads::Matches;
  Builder build(scalars);
  if (const auto bound = op.kind != Join::Kind::Left ? boundOf(join, input, scalars) : std::nullopt) {
    const Exprs bands =
        scalars.betweenBounds(bound->comparison, build.renaming(bound->bounds, bound->bounds));
    const auto is_sought = [&](const PlanPtr& other) {
      return hasRange(searchesOn({bands.front()}, *other, setOf(bound->bounds), scalars));
    };
    return std::ranges::any_of(join.inputs, is_sought) ? ResultReads::Between : ResultReads::All;
  }
  Exprs tests = op.conditions;
  std::erase_if(tests, [&](Expr condition) {
    return !equatedIn(scalars.searchesOf(condition, setOf(rows.columns))).empty();
  });
  const ColumnSet tested = build.reads(tests);
  const bool is_read = std::ranges::any_of(rows.columns, [&](ColumnId column) {
    return tested.contains(column)
               ? isResult(rows, column, scalars)
               : setOf(join.columns).contains(column) && isShownResult(rows, column, scalars);
  });
  return is_read ? ResultReads::All : ResultReads::Matches;
}

}  // namespace kept::algebra

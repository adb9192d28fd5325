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

}  // namespace

bool summarizes(const Plan& plan) {
  if (plan.as<Project>() || plan.as<Filter>() || plan.as<Indexed>()) return summarizes(*plan.input());
  return plan.as<Aggregate>() || (plan.as<TopK>() && plan.as<TopK>()->limit == 1);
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

bool spreadsResults(const Plan& join, std::size_t input, Scalars& scalars) {
  const Plan& rows = *join.inputs[input];
  const auto is_summary = [](const PlanPtr& each) { return summarizes(*each); };
  if (!summarizes(rows) || std::ranges::all_of(join.inputs, is_summary)) return false;
  Exprs tests = join.as<Join>()->conditions;
  std::erase_if(tests, [&](Expr condition) {
    return std::ranges::count(scalars.searchesOf(condition, setOf(rows.columns)), Search::Kind::Equal,
                              &Search::kind) > 0;
  });
  ColumnSet read = Builder(scalars).reads(tests);
  read.merge(setOf(join.columns));
  return std::ranges::any_of(rows.columns, [&](ColumnId column) {
    return read.contains(column) && isResult(rows, column, scalars);
  });
}

}  // namespace kept::algebra

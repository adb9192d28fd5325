// A row is among the k nearest only until the kth row after it, which a window can tell. With that as a
// second bound, the join is on a range.
#include "algebra/summaries/one_sided_join.hpp"

#include "algebra/search.hpp"
#include "algebra/traits.hpp"

namespace kept::algebra {

OneSidedJoin::OneSidedJoin(PlanPtr join, std::size_t input, Scalars& scalars)
    : Builder(scalars), rows(join->inputs[input]), join_(std::move(join)), input_(input) {}

std::optional<OneSidedJoin> OneSidedJoin::of(const PlanPtr& join, std::size_t input, Scalars& scalars,
                                             Catalog& catalog) {
  const Join& op = *join->as<Join>();
  if (op.kind != Join::Kind::Inner && (op.kind != Join::Kind::Left || input == 0)) return std::nullopt;
  OneSidedJoin found(join, input, scalars);
  const bool fits = std::ranges::all_of(op.conditions, [&](Expr condition) { return found.take(condition); });
  return fits && !found.bounds.empty() && found.pairsManyRows(catalog) ? std::optional(found) : std::nullopt;
}

std::optional<Equality> OneSidedJoin::sidesOf(Expr bound) const {
  const auto inequality = scalars.asInequality(bound);
  return inequality ? inequality->sides : scalars.asComparison(bound);
}

bool OneSidedJoin::take(Expr condition) {
  const ColumnSet own = setOf(join_->inputs[input_]->columns);
  if (!intersects(scalars.columnsOf(condition), own)) return true;
  const Searches searches = scalars.searchesOf(condition, own);
  const auto inequality = scalars.asInequality(condition);
  const bool is_bound =
      inequality || (searches.size() == 1 && searches.front().indexable && !isNarrow(searches));
  auto sides = is_bound ? sidesOf(condition) : scalars.asEquality(condition);
  if (searches.empty() || !sides) return false;
  if (!intersects(scalars.columnsOf(sides->left), own)) std::swap(sides->left, sides->right);
  if (!within(scalars.columnsOf(sides->left), own)) return false;
  if (is_bound) {
    bounds.push_back({condition, sides->left, searches.front(), inequality.has_value()});
    return isBounded(sides->left);
  }
  groups_.push_back(scalars.groupingKey(columnFor(rows, sides->left)));
  matched_.push_back(sides->right);
  return true;
}

bool OneSidedJoin::isBounded(Expr value) const {
  return scalars.same(value, bounds.front().value) || scalars.same(value, bounds.front().search.operand);
}

// Not if the bounds are few, nor if the equalities leave one row of either side.
bool OneSidedJoin::pairsManyRows(Catalog& catalog) {
  const auto traits = traitsOf(join_, scalars);
  const auto gives_many_bounds = [&](const PlanPtr& input) {
    const ColumnSet columns = setOf(input->columns);
    const auto is_given = [&](const Bound& bound) {
      return intersects(scalars.columnsOf(bound.search.other), columns);
    };
    Columns keys;
    for (const Expr value : matched_) {
      if (const auto column = scalars.asColumn(value); column && columns.contains(*column))
        keys.push_back(*column);
    }
    return std::ranges::any_of(bounds, is_given) && !traits.at(input.get()).bounded &&
           !catalog.isUnique(input, keys);
  };
  return !traits.at(join_->inputs[input_].get()).bounded &&
         std::ranges::any_of(join_->inputs, gives_many_bounds) && !catalog.isUnique(rows, columnsOf(groups_));
}

PlanPtr OneSidedJoin::over(PlanPtr input, const Exprs& added) {
  Plans inputs = join_->inputs;
  inputs[input_] = std::move(input);
  return join(join_->as<Join>()->kind, std::move(inputs), concat(join_->as<Join>()->conditions, added));
}

PlanPtr OneSidedJoin::withFirstRows(const Keys& order, std::int64_t count) {
  if (!std::ranges::all_of(bounds, &Bound::is_in_order)) return nullptr;
  return over(
      makePlan(TopK{groups_, order, count}, {whereNotNull(rows, bounds.front().value)}, rows->columns), {});
}

// In any order, the last row that passes a bound has none after it that does.
PlanPtr OneSidedJoin::withNearestRows(const Bound& bound, const Keys& order, std::int64_t count,
                                      const Exprs& calls, const Columns& results) {
  const bool is_last_alone = count == 1 && calls.empty() && bounds.size() == 1;
  if (!is_last_alone && !std::ranges::all_of(bounds, &Bound::is_in_order)) return nullptr;
  const ColumnId next = scalars.newColumn(bound.value);
  Equality sides = sidesOf(bound.condition).value();
  (scalars.same(sides.left, bound.value) ? sides.left : sides.right) = scalars.reference(next);
  const auto is_near =
      scalars.nullOrFails(scalars.reference(next), scalars.withOperands(bound.condition, sides));
  if (!is_near || !bound.search.indexable) return nullptr;
  const Window window{
      groups_, order, {}, scalars.runningFrame(), concat(calls, {scalars.lead(bound.value, count)})};
  return over(
      makePlan(window, {whereNotNull(rows, bound.value)}, concat(concat(rows->columns, results), {next})),
      {*is_near});
}

}  // namespace kept::algebra

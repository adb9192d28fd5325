#include "algebra/search.hpp"

#include <algorithm>

#include "algebra/plan.hpp"

namespace kept::algebra {

Searches searchesOn(const Exprs& conditions, const Plan& input, const ColumnSet& known, Scalars& scalars) {
  const ColumnSet own = setOf(input.columns);
  Searches searches;
  for (const Expr condition : conditions) {
    if (!intersects(scalars.columnsOf(condition), own)) continue;
    for (const Search& search : scalars.searchesOf(condition, own)) {
      if (within(scalars.columnsOf(search.other), known)) searches.push_back(search);
    }
  }
  // No bound finds a null, so one that lets nulls pass needs another beside it. So it is with NaN.
  const auto rejects_nulls_of = [&](const Search& loose) {
    return std::ranges::any_of(
        searches, [&](const Search& other) { return other.strict && scalars.same(other.own, loose.own); });
  };
  const auto rejects_nan_of = [&](const Search& loose) {
    return std::ranges::any_of(searches, [&](const Search& other) {
      return other.difference && !other.lets_nan_pass && scalars.same(other.difference, loose.difference);
    });
  };
  Searches sound;
  for (Search search : searches) {
    if (search.lets_nan_pass && !rejects_nan_of(search)) continue;
    const bool is_bound = search.kind != Search::Kind::Equal;
    search.strict = search.strict || (is_bound && rejects_nulls_of(search));
    if (search.strict || !is_bound) sound.push_back(search);
  }
  return sound;
}

bool areBothBounds(const Search& at_most, const Search& at_least) {
  return at_most.kind == Search::Kind::AtMost && at_least.kind == Search::Kind::AtLeast &&
         at_most.scale == at_least.scale;
}

bool hasRange(const Searches& searches) {
  return std::ranges::any_of(searches, [&](const Search& first) {
    return first.hasList() ||
           std::ranges::any_of(searches, [&](const Search& second) { return areBothBounds(first, second); });
  });
}

bool isNarrow(const Searches& searches) {
  return std::ranges::count(searches, Search::Kind::Equal, &Search::kind) > 0 || hasRange(searches);
}

Exprs equatedIn(const Searches& searches) {
  Exprs operands;
  for (const Search& search : searches) {
    if (search.kind == Search::Kind::Equal) operands.push_back(search.operand);
  }
  return operands;
}

Arms armsOn(const Exprs& conditions, const Plan& input, const ColumnSet& known, Scalars& scalars) {
  constexpr std::size_t kMostArms = 8;  // each may need an index
  ColumnSet available = setOf(input.columns);
  available.insert(known.begin(), known.end());
  for (const Expr condition : conditions) {
    const Exprs all = scalars.armsOf(condition);
    if (all.size() < 2 || all.size() > kMostArms || !within(scalars.columnsOf(condition), available))
      continue;
    Arms arms;
    for (const Expr arm : all) {
      Searches searches = searchesOn({arm}, input, known, scalars);
      std::erase_if(searches, [&](const Search& search) { return scalars.columnsOf(search.other).empty(); });
      if (isNarrow(searches)) arms.push_back({arm, searches});
    }
    if (arms.size() < all.size()) continue;
    for (const Search& search : searchesOn(conditions, input, known, scalars)) {
      if (search.kind != Search::Kind::Equal || scalars.columnsOf(search.other).empty()) continue;
      for (Arm& arm : arms) arm.searches.push_back(search);
    }
    return arms;
  }
  return {};
}

Searches searchesOn(const Keys& keys, Scalars& scalars) {
  Searches searches;
  for (const Key& key : keys) {
    if (key.isCarried()) continue;
    const ColumnId wanted = scalars.newColumn(scalars.reference(key.column));
    searches = concat(std::move(searches), scalars.searchesOf(scalars.equalAs(key, wanted), {key.column}));
  }
  for (Search& search : searches) search.strict = false;  // nulls are a group too
  return searches;
}

Searches searchesBelow(const Plan& plan, std::size_t input, const Searches& searches, Scalars& scalars) {
  if (searches.empty()) return {};
  const Substitution values = Builder(scalars).definitionsOf(plan, input);
  const ColumnSet columns = setOf(plan.inputs[input]->columns);
  const bool padded = input > 0 && plan.as<Join>() && plan.as<Join>()->kind != Join::Kind::Inner;
  Searches below;
  for (Search search : searches) {
    search.own = scalars.substitute(search.own, values);
    search.operand = scalars.substitute(search.operand, values);
    const ColumnSet read = scalars.columnsOf(search.own);
    if (read.empty() || !within(read, columns)) continue;
    if (!padded || (search.strict && scalars.rejectsNulls(search.own, columns))) below.push_back(search);
  }
  return below;
}

const Plan* leafOf(const Plan& plan, Exprs& values, Scalars& scalars) {
  const bool passes = plan.as<Project>() || plan.as<Filter>() || plan.as<Indexed>() || plan.as<OldRowMap>();
  if (!passes && !plan.as<Recursion>()) return plan.as<Scan>() || isStateful(plan) ? &plan : nullptr;
  const std::size_t input = passes ? 0 : 1;
  Builder build(scalars);
  if (!values.empty()) values = build.substitute(values, build.definitionsOf(plan, input));
  return leafOf(*plan.inputs[input], values, scalars);
}

PlanPtr originOf(const PlanPtr& plan, Exprs& values, Scalars& scalars) {
  Builder build(scalars);
  if (plan->as<Project>()) {
    values = build.substitute(values, build.definitionsOf(*plan));
    return originOf(plan->input(), values, scalars);
  }
  if (isStateful(*plan) || plan->as<UnionAll>()) return plan;
  const ColumnSet read = build.reads(values);
  for (const PlanPtr& input : plan->inputs) {
    if (within(read, setOf(input->columns))) return originOf(input, values, scalars);
  }
  return plan;
}

std::pair<PlanPtr, Expr> withEachPosition(const PlanPtr& rows, Expr list, Scalars& scalars) {
  const ColumnId position = scalars.newColumn(scalars.hashPosition({}));
  return {makePlan(Unnest{scalars.positionsIn(list)}, {rows}, concat(rows->columns, {position})),
          scalars.reference(position)};
}

PlanPtr withAttributes(const PlanPtr& plan, const std::vector<int>& attributes, Columns& columns,
                       Scalars& scalars) {
  if (const auto* op = plan->as<Scan>()) {
    Scan scan = *op;
    Columns all = plan->columns;
    for (std::size_t i = 0; i < attributes.size(); ++i) {
      if (std::ranges::count(scan.attributes, attributes[i]) == 0) {
        scan.attributes.push_back(attributes[i]);
        all.push_back(columns[i]);
      }
      columns[i] = all[positionOf(scan.attributes, attributes[i])];
    }
    return makePlan(std::move(scan), {}, std::move(all));
  }
  const PlanPtr input = withAttributes(plan->input(), attributes, columns, scalars);
  const auto* op = plan->as<Project>();
  if (op == nullptr) return plan->as<Indexed>() ? input : withInputs(*plan, {input});
  Builder build(scalars);
  const Exprs values = build.references(columns);
  columns = build.newColumns(values);
  return makePlan(Project{concat(op->values, values)}, {input}, concat(plan->columns, columns));
}

}  // namespace kept::algebra

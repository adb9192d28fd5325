// The values behind an IN, an INTERSECT or a count(DISTINCT) may be as many as a table's rows, however small
// the view. A stored row for each takes several times the space and the time that runs do. But runs are found
// by all of their keys only, and writers could not change one side by side.
#include "algebra/indexes/counts.hpp"

#include <algorithm>
#include <climits>

#include "algebra/indexes/probes.hpp"
#include "algebra/search.hpp"

namespace kept::algebra {

CountsMaker::CountsMaker(const PlanPtr& root, PathsByNode& paths, Scalars& scalars, Catalog& catalog)
    : Builder(scalars) {
  if (catalog.hasManyWriters() && !hasJoin(root)) return;
  // Groups that are the view's own rows cost little beside those.
  const Plan* shown = root.get();
  while (shown->as<Project>()) shown = shown->input().get();
  for (const Plan* node : nodesOf(root)) {
    if (Exprs hashes = node != shown ? hashesOf(*node, catalog) : Exprs(); !hashes.empty())
      hashes_[node] = std::move(hashes);
  }
  Exprs none;
  for (const auto& [node, ways] : paths) {
    const auto needs_rows = [&, node = node](const Path& path) {
      return path.means == Path::Means::Planner && !byAllKeys(*node, path);
    };
    if (std::ranges::any_of(ways, needs_rows)) hashes_.erase(leafOf(*node, none, scalars));
  }
  for (auto& [node, ways] : paths) {
    for (Path& path : ways) path = byAllKeys(*node, path).value_or(path);
  }
}

// None unless it only counts, by keys whose values are the same where they are equal.
Exprs CountsMaker::hashesOf(const Plan& plan, Catalog& catalog) {
  const auto* op = plan.as<Totals>();
  const auto is_count = [&](Expr call) { return scalars.asAccumulable(call).value().is_count; };
  const auto is_exact = [&](const Key& key) { return !key.isCarried() && catalog.isExact(key); };
  if (op == nullptr || op->keys.size() > kMostPathKeys || !std::ranges::all_of(op->calls, is_count) ||
      !std::ranges::all_of(op->keys, is_exact))
    return {};
  Exprs hashes;
  for (const Search& search : searchesOn(op->keys, scalars)) {
    if (search.kind == Search::Kind::Equal && search.indexable) hashes.push_back(search.own);
  }
  return hashes.size() == op->keys.size() ? hashes : Exprs();
}

std::optional<Path> CountsMaker::byAllKeys(const Plan& plan, const Path& path) {
  Exprs given = path.equal;
  const auto found = hashes_.find(leafOf(plan, given, scalars));
  if (found == hashes_.end()) return std::nullopt;
  Path sought{.means = Path::Means::Counts};
  for (const Expr hash : found->second) {
    const auto own = std::ranges::find_if(given, [&](Expr other) { return scalars.same(other, hash); });
    if (own == given.end()) return std::nullopt;
    sought.equal.push_back(path.equal[own - given.begin()]);
  }
  return sought;
}

PlanPtr CountsMaker::rewrite(const Plan& old, const PlanPtr& plan) {
  const auto found = hashes_.find(&old);
  if (found == hashes_.end()) return plan;
  PlanPtr rows = plan->input();
  const ColumnId position = columnFor(rows, scalars.hashPosition(found->second));
  Counts op{*plan->as<Aggregate>()};
  op.keys.insert(op.keys.begin(), scalars.groupingKey(position));
  return select(makePlan(std::move(op), {rows}, concat({position}, plan->columns)), plan->columns);
}

// NOT IN asks for the group of nulls. Most groups of an INTERSECT have a count of zero, and to give a row to
// a query takes longer than to read it.
PlanPtr withFewerCounts(const Plan& filter, const PlanPtr& query, Scalars& scalars) {
  Exprs conditions;
  const Plan* leaf = leafOf(filter, conditions, scalars);
  if (leaf == nullptr || !leaf->as<Counts>()) return query;
  conditions = filter.as<Filter>()->conditions;
  leafOf(filter, conditions, scalars);

  Seek op = *stateBelow(*query).as<Seek>();
  const Keys& keys = leaf->as<Counts>()->keys;
  const Searches constants = searchesOn(conditions, *leaf, {}, scalars);
  Exprs hashes;
  for (const Search& key : searchesOn({keys.begin() + 1, keys.end()}, scalars)) {
    if (const Search* found = findSearch(constants, key.own, Search::Kind::Equal, scalars))
      hashes.push_back(found->other);
  }
  if (hashes.size() == keys.size() - 1) op.lower_bounds = op.upper_bounds = {scalars.hashPosition(hashes)};
  for (std::size_t i = keys.size(); i < std::min(leaf->columns.size(), sizeof(op.nonzero) * CHAR_BIT); ++i) {
    const Expr count = scalars.reference(leaf->columns[i]);
    if (Builder(scalars).contains(conditions,
                                  scalars.compute(Arithmetic::Greater, count, scalars.integer(0))))
      op.nonzero |= 1U << i;
  }
  return withSeek(query, op);
}

}  // namespace kept::algebra

#include "algebra/indexes/paths.hpp"

#include <algorithm>

#include "algebra/search.hpp"
#include "algebra/time/horizon.hpp"

namespace kept::algebra {

bool PathFinder::trace(const PlanPtr& plan, const Searches& searches, bool by_all) {
  const Traits& own = traits.at(plan.get());
  if (own.bounded || searches.empty()) return own.bounded;
  Exprs none;
  if (leafOf(*plan, none, scalars) != nullptr) return addPath(plan, searches);

  bool found = true;
  std::pair<bool, std::size_t> most{};
  std::size_t best = 0;
  for (std::size_t i = 0; i < plan->inputs.size(); ++i) {
    const Searches below = searchesBelow(*plan, i, searches, scalars);
    if (below.empty()) continue;
    if (!plan->as<Join>()) {
      found = trace(plan->inputs[i], below, by_all) && found;
      most.first = true;
    } else if (const std::pair merit(
                   below.size() == searches.size() || isKey(plan->inputs[i], equatedIn(below)), below.size());
               merit > most) {
      std::tie(most, best) = std::pair(merit, i);
    }
  }
  if (!plan->as<Join>() && (most.first || plan->as<Project>() || plan->as<UnionAll>())) return found;
  if (most.second > 0 && (most.first || !by_all || own.multiplies))
    return trace(plan->inputs[best], searchesBelow(*plan, best, searches, scalars), by_all && !most.first);
  return !own.multiplies && addPath(plan, searches);
}

bool PathFinder::isKey(const PlanPtr& plan, const Exprs& values) {
  Columns columns;
  Exprs known;
  for (const Expr value : values) {
    const auto column = scalars.asColumn(value);
    if (!column) continue;
    columns.push_back(*column);
    known.push_back(scalars.negate(scalars.isNull(value)));
  }
  return catalog.isUnique(filter(plan, known), columns);
}

// The two bounds that are likeliest to be on the ends of one thing, as `a.id < b.id` is not beside a range.
Exprs PathFinder::rangeFor(const PlanPtr& plan, const Searches& searches) {
  Exprs range;
  std::tuple<bool, bool, bool> most{};
  for (const Search& low : searches) {
    for (const Search& high : searches) {
      if (!areBothBounds(low, high)) continue;
      const bool is_point = scalars.same(low.own, high.own);
      const std::tuple merit(is_point,
                             scalars.same(low.operand, high.operand) || scalars.same(low.value, high.value),
                             !isKey(plan, {low.operand}) && !isKey(plan, {high.operand}));
      if (!range.empty() && merit <= most) continue;
      most = merit;
      range = is_point ? Exprs{low.own} : Exprs{low.own, high.own};
    }
  }
  return range;
}

// Beside an equality, a bound on one side is left to be filtered: it finds about half of the rows.
Path PathFinder::pathFor(const PlanPtr& plan, const Searches& searches) {
  Path path{.range = rangeFor(plan, searches)};
  for (const Search& search : searches) {
    if (search.kind == Search::Kind::Equal && path.equal.size() < kMostPathKeys &&
        !contains(path.equal, search.own))
      path.equal.push_back(search.own);
  }
  if (const auto list = std::ranges::find_if(searches, &Search::hasList);
      list != searches.end() && path.range.empty()) {
    path.range = {list->own};
    path.is_list = list->kind == Search::Kind::Contains;
  }
  if (path.equal.empty() && path.range.empty() && !searches.empty())
    path.range = {std::ranges::min(searches, {}, &Search::kind).own};
  return path;
}

// Whether the search's operand is itself a range, and so bounded from both sides.
bool PathFinder::isWhole(const Searches& searches, std::size_t position) {
  return std::ranges::any_of(searches, [&](const Search& other) {
    return other.kind != searches[position].kind && scalars.same(other.operand, searches[position].operand);
  });
}

Lookup PathFinder::lookupFor(const Plan& plan, const Path& path, const Searches& searches) {
  Exprs operands;
  for (const Search& search : searches) operands.push_back(search.operand);
  Lookup lookup{.leaf = leafOf(plan, operands, scalars)};
  // Beside an extent, the equalities alone may find a long history, unless they are an aggregate's.
  const bool is_aggregate = lookup.leaf != nullptr && lookup.leaf->as<Aggregate>();
  lookup.needs_range = path.equal.empty() || path.range.size() == 1 || (!path.range.empty() && !is_aggregate);
  for (std::size_t i = 0; i < searches.size(); ++i) {
    Search search = searches[i];
    search.operand = operands[i];
    // A btree on one end of an extent would read half of the rows.
    const bool is_end = path.range.size() == 2 && !isWhole(searches, i);
    if (search.kind == Search::Kind::Equal) {
      lookup.equal.push_back(search);
    } else if (contains(path.range, search.own) && !is_end) {
      lookup.range.push_back(search);
    }
  }
  // No index of the user's can end its scan at a bound that has no operator.
  if (std::ranges::count(lookup.range, 0U, &Search::op) > 0) lookup.range.clear();
  return lookup;
}

// A window's own index has the rows of a partition together.
std::optional<Path> PathFinder::partitionPath(const Lookup& lookup, const Searches& searches) {
  const auto* window = lookup.leaf->as<OrderedWindow>();
  if (window == nullptr || searches.size() != window->partition.size()) return std::nullopt;
  Path path{.means = Path::Means::Partition};
  for (const Key& key : window->partition) {
    const auto value = scalars.groupValue(key);
    const auto found = std::ranges::find_if(lookup.equal, [&](const Search& search) {
      return value && search.key_value && scalars.same(search.operand, *value);
    });
    if (found == lookup.equal.end()) return std::nullopt;
    path.equal.push_back(found->own);
  }
  return path;
}

// A bucket of a time is a range of it, so an index on the time serves.
std::optional<Path> PathFinder::bucketPath(Lookup lookup, Path path) {
  if (!lookup.leaf->as<Scan>() || lookup.needs_range) return std::nullopt;
  for (auto search = lookup.equal.begin(); search != lookup.equal.end(); ++search) {
    const auto range = scalars.rangeOfBucket(*search);
    if (!range) continue;
    lookup.equal.erase(search);
    lookup.range = {*range};
    lookup.needs_range = true;
    path.means = Path::Means::Bucket;
    path.index = catalog.indexFor(lookup, path.state_columns);
    return path.index.empty() ? std::nullopt : std::optional(path);
  }
  return std::nullopt;
}

// Such a filter may leave one row of a partition, all of which an index on the window's state would find.
bool PathFinder::filtersByRank(const Plan& plan) {
  if (plan.as<Scan>() || isStateful(plan)) return false;
  const auto* op = plan.as<Filter>();
  Exprs conditions = op != nullptr ? op->conditions : Exprs();
  const Plan& leaf = *leafOf(plan, conditions, scalars);
  const auto* window = leaf.as<OrderedWindow>();
  if (window == nullptr || leaf.input()->as<TopK>()) return false;
  const Columns results = addedColumns(leaf);
  for (std::size_t i = 0; i < window->caps.size(); ++i) {
    if (window->caps[i] != OrderedWindow::kNoCap && reads(conditions).contains(results[i])) return true;
  }
  return filtersByRank(*plan.input());
}

std::optional<Path> PathFinder::existingPath(const PlanPtr& plan, const Searches& searches) {
  Path path = pathFor(plan, searches);
  const Lookup lookup = lookupFor(*plan, path, searches);
  if (lookup.leaf == nullptr || filtersByRank(*plan)) return std::nullopt;
  path.means = Path::Means::Planner;
  path.index = catalog.indexFor(lookup, path.state_columns);
  if (!path.index.empty()) return path;
  const auto partition = partitionPath(lookup, searches);
  return partition ? partition : bucketPath(lookup, path);
}

Path PathFinder::ownPath(const PlanPtr& plan, const Searches& searches) {
  Searches indexable = searches;
  std::erase_if(indexable, [](const Search& search) { return !search.indexable; });
  if (indexable.empty()) return pathFor(plan, searches);
  Path path = pathFor(plan, indexable);
  path.means = Path::Means::OwnIndex;
  for (const Search& search : indexable) {
    if (!path.horizon && path.range.size() == 1 && scalars.same(search.own, path.range[0]))
      path.horizon = search.horizon;
  }
  return path;
}

bool PathFinder::addPath(const PlanPtr& plan, const Searches& searches) {
  const auto existing = existingPath(plan, searches);
  const Path path = existing ? *existing : ownPath(plan, searches);
  std::vector<Path>& known = paths[plan.get()];
  const auto same = std::ranges::find_if(known, [&](const Path& other) {
    return other.means == path.means && sameSet(other.equal, path.equal) &&
           std::ranges::equal(other.range, path.range,
                              [&](Expr left, Expr right) { return scalars.same(left, right); });
  });
  if (same == known.end()) {
    known.push_back(path);
  } else {
    same->horizon = furtherOf(same->horizon, path.horizon);
  }
  return path.means != Path::Means::None;
}

}  // namespace kept::algebra

// For a table with a primary key an Index holds only that key beside the search key, so that an update of any
// other column never touches it.
//
// One for equalities alone is in the order of their hash and has no groups, so that small groups share a
// stored row. Writers then could not work side by side, but under a join they never do.
#include "algebra/indexes/own_indexes.hpp"

#include <algorithm>

#include "algebra/search.hpp"

namespace kept::algebra {

IndexMaker::IndexMaker(const PlanPtr& root, Scalars& scalars, Catalog& catalog)
    : Builder(scalars), catalog_(catalog), cutoffs_(cutoffsOf(root, scalars)), has_join_(hasJoin(root)) {}

PlanPtr IndexMaker::withPaths(const Plan& old, const PlanPtr& plan, const std::vector<Path>& paths) {
  Indexed op{paths};
  std::erase_if(op.paths, [&](const Path& path) {
    return path.hasOwnIndex() && path.range.empty() && std::ranges::any_of(paths, [&](const Path& other) {
             return !other.range.empty() && other.servesEqualitiesAlone() && sameSet(other.equal, path.equal);
           });
  });
  const auto cutoff = cutoffs_.find(&old);
  bool is_cut_off = false;
  Plans all{plan};
  for (Path& path : op.paths) {
    if (!path.hasOwnIndex()) continue;
    if (has_join_ && path.range.empty()) path.means = Path::Means::OwnHashes;
    path.input = static_cast<int>(all.size());
    const bool takes_cutoff = !path.horizon && cutoff != cutoffs_.end();
    all.push_back(makeIndex(plan, path, takes_cutoff ? &cutoff->second : nullptr));
    is_cut_off = is_cut_off || takes_cutoff;
  }
  const PlanPtr indexed = makePlan(std::move(op), std::move(all), plan->columns);
  return is_cut_off ? withinCutoff(indexed, cutoff->second, horizon(), plan->columns, scalars) : indexed;
}

PlanPtr IndexMaker::makeIndex(const PlanPtr& plan, Path& path, const Cutoff* cutoff) {
  const Plan* leaf = plan.get();
  while (leaf->as<Project>() || leaf->as<Filter>() || leaf->as<Indexed>()) leaf = leaf->input().get();
  PrimaryKey key = leaf->as<Scan>() ? catalog_.primaryKeyOf(*leaf->as<Scan>()) : PrimaryKey();
  const bool narrow = key.constraint != 0;
  path.primary_key = key.attributes;

  const bool by_hash = path.means == Path::Means::OwnHashes;
  const Exprs keys = by_hash ? Exprs() : path.equal;
  const Exprs range = by_hash ? Exprs{scalars.hashPosition(path.equal)} : path.range;
  Index op{static_cast<Index::Range>(range.size()), {}, key.constraint};
  Exprs values = keys;
  if (op.range == Index::Range::Position) values.push_back(range[0]);
  if (op.range == Index::Range::Extent) {
    values = concat(values, scalars.extent(keys, range[0], range[1]));
    op.extent_parts = values.size() - keys.size();
  }
  PlanPtr rows = narrow ? withAttributes(plan, key.attributes, key.columns, scalars) : plan;
  if (path.is_list) std::tie(rows, values.back()) = withEachPosition(rows, values.back(), scalars);
  values = concat(values, references(narrow ? key.columns : plan->columns));
  const auto width = std::ssize(values);
  if (cutoff != nullptr) values.push_back(cutoff->position);
  rows = project(rows, values);
  if (narrow) rows = pruneColumns(rows, scalars, Joins::Narrow);
  for (std::size_t i = 0; i < keys.size(); ++i) op.keys.push_back({rows->columns[i]});
  if (op.range == Index::Range::Position) op.order = {scalars.groupingKey(rows->columns[keys.size()])};
  const Columns columns(rows->columns.begin(), rows->columns.begin() + width);
  if (cutoff == nullptr && !path.horizon) return makePlan(std::move(op), {rows}, columns);
  const Cutoff own{scalars.reference(cutoff != nullptr ? rows->columns.back() : columns[keys.size()]),
                   cutoff != nullptr ? cutoff->bound : path.horizon.value()};
  return makePlan(std::move(op), {withinCutoff(rows, own, horizon(), columns, scalars), horizon()}, columns);
}

}  // namespace kept::algebra

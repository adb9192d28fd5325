// The ways in which rules find rows: by an index that is there, or by one of the view's own.
#pragma once

#include "algebra/passes/passes.hpp"
#include "algebra/traits.hpp"

namespace kept::algebra {

using Path = Indexed::Path;
using PathsByNode = std::unordered_map<const Plan*, std::vector<Path>>;

inline constexpr std::size_t kMostPathKeys = 16;  // any further equalities are only tested

class PathFinder : Builder {
 public:
  PathFinder(const AllTraits& traits, Scalars& scalars, Catalog& catalog)
      : Builder(scalars), traits(traits), catalog(catalog) {}

  // Follows the searches down to a table or state, and answers whether the rows can be found without reading
  // all. Part of a join's key will do, but part of a group's might find many other groups.
  bool trace(const PlanPtr& plan, const Searches& searches, bool by_all);

  bool isKey(const PlanPtr& plan, const Exprs& values);  // by those that are columns, but for nulls

  const AllTraits& traits;
  Catalog& catalog;
  PathsByNode paths;

 private:
  bool filtersByRank(const Plan& plan);
  Exprs rangeFor(const PlanPtr& plan, const Searches& searches);
  Path pathFor(const PlanPtr& plan, const Searches& searches);
  bool isWhole(const Searches& searches, std::size_t position);
  Lookup lookupFor(const Plan& plan, const Path& path, const Searches& searches);
  std::optional<Path> partitionPath(const Lookup& lookup, const Searches& searches);
  std::optional<Path> bucketPath(Lookup lookup, Path path);
  std::optional<Path> existingPath(const PlanPtr& plan, const Searches& searches);
  Path ownPath(const PlanPtr& plan, const Searches& searches);
  bool addPath(const PlanPtr& plan, const Searches& searches);
};

}  // namespace kept::algebra

// Which Totals are better stored as Counts.
#pragma once

#include "algebra/indexes/paths.hpp"

namespace kept::algebra {

class CountsMaker : Builder {
 public:
  // Chooses them, and changes the paths that lead to them.
  CountsMaker(const PlanPtr& root, PathsByNode& paths, Scalars& scalars, Catalog& catalog);

  // `plan` takes the place of `old`, a node of the root.
  PlanPtr rewrite(const Plan& old, const PlanPtr& plan);

 private:
  Exprs hashesOf(const Plan& plan, Catalog& catalog);
  std::optional<Path> byAllKeys(const Plan& plan, const Path& path);

  std::unordered_map<const Plan*, Exprs> hashes_;  // of each key
};

// `query` reads the rows of `filter`. If that is over Counts, the result reads fewer of those where it can.
PlanPtr withFewerCounts(const Plan& filter, const PlanPtr& query, Scalars& scalars);

}  // namespace kept::algebra

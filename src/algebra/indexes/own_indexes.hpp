// Puts the paths into the plan, with an Index for each that needs one.
#pragma once

#include "algebra/indexes/paths.hpp"
#include "algebra/time/horizon.hpp"

namespace kept::algebra {

class IndexMaker : Builder {
 public:
  IndexMaker(const PlanPtr& root, Scalars& scalars, Catalog& catalog);

  // `plan` takes the place of `old`, a node of the root.
  PlanPtr withPaths(const Plan& old, const PlanPtr& plan, const std::vector<Path>& paths);

 private:
  PlanPtr makeIndex(const PlanPtr& plan, Path& path, const Cutoff* cutoff);
  const PlanPtr& horizon() { return horizon_ ? horizon_ : horizon_ = makeHorizon(scalars); }

  Catalog& catalog_;
  std::unordered_map<const Plan*, Cutoff> cutoffs_;
  bool has_join_;
  PlanPtr horizon_;
};

}  // namespace kept::algebra

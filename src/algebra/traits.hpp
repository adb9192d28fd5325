// What decides whether a part of a plan is worth an index, or too large for one.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

struct Traits {
  bool changes = false;     // with the sources or the time
  bool bounded = false;     // its size does not grow with the sources
  bool multiplies = false;  // it may have a row for each pair of rows that it reads
  bool has_domain = false;
};

using AllTraits = std::unordered_map<const Plan*, Traits>;
AllTraits traitsOf(const PlanPtr& root, const Scalars& scalars);

}  // namespace kept::algebra

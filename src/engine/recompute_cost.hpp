// Whether a change is so large that a recompute is cheaper. An immediate view asks only for whole tables and
// partitions.
#pragma once

#include "engine/program.hpp"

namespace kept::engine {

inline bool recompute_when_cheaper = true;

// The recompute would not read the rows that are `about_to_go`.
inline bool outweighsSources(const Program& program, double changed_rows, double about_to_go = 0) {
  constexpr double kSmallestRecomputedChange = 100000;
  return recompute_when_cheaper && changed_rows >= kSmallestRecomputedChange &&
         changed_rows > estimatedRows(program.leaves()) - about_to_go;
}

}  // namespace kept::engine

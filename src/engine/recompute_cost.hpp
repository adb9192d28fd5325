// When a recompute is cheaper than the rules. An immediate view asks only for whole tables and partitions.
#pragma once

#include "catalog/tables/progress.hpp"
#include "engine/program.hpp"

namespace kept::engine {

inline bool recompute_when_cheaper = true;

// The recompute would not read the rows that are `about_to_go`.
bool outweighsSources(const Program& program, double changed_rows, double about_to_go = 0);

// The net under every plan: runs the rules, and raises once they have taken what a recompute is known to
// take.
void runWhileCheaper(Program& program, const catalog::Progress& progress, FunctionRef<void()> rules);

}  // namespace kept::engine

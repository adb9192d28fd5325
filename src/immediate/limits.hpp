// What an immediate view may read, and who reads it.
#pragma once

#include "catalog/tables/progress.hpp"
#include "engine/program.hpp"

namespace kept::immediate {

// Raises unless triggers see every change of the query's result, and its owner may have them.
void checkSources(const engine::Program& program, const std::string& view_name);

// Whether the relation is an immediate view that has rows.
bool isMaintained(Oid relation);
// Whether a view was immediate when it was last filled. Such a view has no version of its own.
bool wasMaintained(const catalog::Progress& progress);

// The maintained immediate views that are built on this one, directly or not.
std::vector<Oid> dependentsOf(Oid view);
// Before a view stops being immediate: raises if it has any.
void refuseIfBuiltOn(Oid view);

}  // namespace kept::immediate

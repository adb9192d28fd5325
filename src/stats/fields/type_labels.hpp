// The names that a value's text takes from the catalogs. They can change while the value does not.
#pragma once

#include <set>
#include <string>

#include "pg/fwd.hpp"

namespace kept::stats {

// The enum labels and attribute names in a type, at any depth. Adds the relations of its composites.
std::string labelsIn(Oid type, std::set<Oid>& composites);

// Whether it holds a regclass or the like, whose text changes with any rename.
bool printsObjectNames(Oid type);

}  // namespace kept::stats

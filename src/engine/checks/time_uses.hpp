// The uses of the time that a view's mode cannot follow.
#pragma once

#include <string>

#include "catalog/declaration/declaration.hpp"

namespace kept::engine {

// Raises for any use in an immediate view. In one with no tick, raises if the time reaches an output other
// than through a comparison or in steps of a minute or more.
void checkTimeUses(const Query* expanded, const catalog::Declaration& declaration,
                   const std::string& view_name);

}  // namespace kept::engine

// A view cannot hold a value that changes at every instant.
#pragma once

#include <string>

#include "pg/fwd.hpp"

namespace kept::engine {

// Raises if the time reaches an output other than through a comparison or in steps of a minute or more.
void refuseTimeOutputs(const Query* expanded, const std::string& view_name);

}  // namespace kept::engine

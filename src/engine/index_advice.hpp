// The indexes on a view's sources that its change rules would use, and that are missing.
#pragma once

#include <string>
#include <vector>

#include "engine/program.hpp"

namespace kept::engine {

// Each is a CREATE INDEX statement.
std::vector<std::string> missingIndexes(Program& program);

}  // namespace kept::engine

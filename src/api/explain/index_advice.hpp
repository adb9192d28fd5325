// The indexes on a view's sources that its change rules would use, and that are missing.
#pragma once

#include <string>
#include <vector>

#include "engine/program.hpp"

namespace kept::api {

// Each is a CREATE INDEX statement.
std::vector<std::string> missingIndexes(engine::Program& program);

}  // namespace kept::api

// The indexes on a view's sources that its change rules would use, and that are missing.
#pragma once

#include <string>
#include <vector>

#include "maintain/program/program.hpp"

namespace kept::maintain {

// Each is a CREATE INDEX statement.
std::vector<std::string> missingIndexes(Program& program);

}  // namespace kept::maintain

// A query can leave its answer open, as with ties under LIMIT or an unordered string_agg, and then a
// view may rightly differ from what the query gives today.
#pragma once

#include <cstdint>

#include "maintain/engine.hpp"

namespace kept::maintain {

// The number of stored rows that no valid answer of their operator, over its stored inputs, has.
std::int64_t invalidStateRows(Program& program, Engine& engine);

}  // namespace kept::maintain

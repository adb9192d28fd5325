// Where a construct stands in a query, in the words of the one who wrote it.
#pragma once

#include <string>

#include "pg/fwd.hpp"

namespace kept::engine {

// A sentence such as: It stands in column "idle" of view "oven_idle", used by column "hours".
// `node` is found by its address in the expanded query. Empty if it is not there.
std::string placeOf(const Query* expanded, const void* node);

}  // namespace kept::engine

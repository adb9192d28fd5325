// Follows the current time through a query.
#pragma once

#include "pg/fwd.hpp"

namespace kept::query {

// Whether it reaches an output other than through a comparison.
bool outputsTheTime(const Query* expanded);

}  // namespace kept::query

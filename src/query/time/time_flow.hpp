// Follows the time through a query, to the uses that are neither compared nor made into steps.
#pragma once

#include "pg/fwd.hpp"

namespace kept::query {

// Where the time is read for such a use that reaches an output. Null if there is none.
const Node* findTimeOutput(const Query* expanded);

// The query with its clock as a parameter. Such uses get it rounded down to a multiple of `tick`
// microseconds, unless that is zero.
Query* withTicks(const Query* expanded, Timestamp tick);

}  // namespace kept::query

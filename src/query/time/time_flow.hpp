// Follows the time through a query, to the uses that are neither compared nor made into steps.
#pragma once

#include <optional>

#include "pg/fwd.hpp"

namespace kept::query {

struct TimeOutput {
  const Query* query;  // a copy of the one that was given
  const Node* clock;   // where in it the time is read
};

// Such a use that reaches an output, if there is one.
std::optional<TimeOutput> findTimeOutput(const Query* expanded);

// The query with its clock as a parameter. Such uses get it rounded down to a multiple of `tick`
// microseconds, unless that is zero.
Query* withTicks(const Query* expanded, Timestamp tick);

}  // namespace kept::query

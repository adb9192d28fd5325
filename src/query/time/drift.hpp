// How a position that is computed from the time follows it.
#pragma once

#include <optional>

#include "pg/fwd.hpp"

namespace kept::query {

// The position lies between `low` and `high` above `rate` times that of the time. If it reads the previous
// time too, that holds for some time between the two.
struct Drift {
  double rate = 0;
  double low = 0;
  double high = 0;
};

// Nothing unless it is known to move steadily in one direction, whatever the columns that it reads.
std::optional<Drift> driftOf(const Node* position);

}  // namespace kept::query

// What a worker tells the sessions of the views that a round left behind.
#pragma once

#include "maintain/worker/stream.hpp"

namespace kept::maintain {

// After a round that serves `ticket`. Parked views come last, where there is room, and keep no one
// waiting. There is no stream if there is nothing to keep.
std::vector<Laggard> takeStock(const std::vector<Member*>& members, const Stream* stream, Ticket ticket);

}  // namespace kept::maintain

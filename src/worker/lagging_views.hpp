// What a worker tells the sessions of the views that a round left behind.
#pragma once

#include "worker/stream.hpp"

namespace kept::worker {

// After a round that serves `ticket`. Parked views come last, where there is room, and keep no one
// waiting. There is no stream if there is nothing to keep.
std::vector<feed::Laggard> takeStock(const std::vector<Member*>& members, const Stream* stream,
                                     feed::Ticket ticket);

}  // namespace kept::worker

// A dump with no data has no REFRESH, and makes every view WITH NO DATA. The label tells which of them had
// rows, and those are filled in the background once the restore is over: see worker/restore/.
#pragma once

#include <optional>
#include <vector>

#include "pg/fwd.hpp"

namespace kept::view {

// Whether the view has yet to get the rows that its label speaks of, and no attempt has failed.
bool awaitsFill(Oid view);
std::vector<Oid> viewsAwaitingFill();

// Those that have their indexes back, each after those that it reads. A fill would make the missing ones,
// and the rest of the dump would then fail on their names.
std::vector<Oid> viewsReadyToFill();

// For kept.sync: has them filled without further delay, and waits for this one, or for all. Raises on
// timeout.
void awaitFills(std::optional<Oid> view, std::int64_t timeout);

}  // namespace kept::view

// Waiting for workers. A session makes a sync request, which a worker serves with a snapshot taken later.
#pragma once

#include <optional>

#include "feed/sync/worker_slot.hpp"

namespace kept::feed {

// Until the view, or with none every view, reflects all that was committed before. Raises on timeout,
// and if this session is in the way. `checkpointed` also has the worker save its version.
void awaitViews(std::optional<Oid> view, std::int64_t timeout, bool checkpointed = false);

// The same, but it answers whether the view did. It waits no longer than lock_timeout for a worker that is
// locked out, and hardly at all if that is by DDL that waits for this transaction.
bool viewCatchesUp(Oid view, std::int64_t timeout, bool checkpointed);

// Before a view is filled. A slot that is made afterwards lacks the changes in between, so the worker is
// given a moment to make its own now. It cannot if this transaction has written.
void awaitSlotForFill(const std::string& worker);

// After a commit that wrote these relations. It only ever warns.
void awaitCommit(const Buckets& written, int timeout_ms);

}  // namespace kept::feed

// A small batch takes less time than waking a process does. So between a session that waits for each of its
// commits and a worker that answers promptly, each yields the processor for a moment rather than sleep.
#pragma once

#include "feed/sync/worker_slot.hpp"

namespace kept::feed {

// The session's side. The first wakes the worker while the commit is being flushed.
void forewarnWorker() noexcept;
void noteCommitted() noexcept;
void yieldUntilServed(const WorkerSlot& worker_slot, SyncRequest sync_request);
void noteAnswer(WorkerSlot& worker_slot, Timestamp asked_at);

// The worker's side.
void yieldWhileForewarned(const WorkerSlot& worker_slot, FunctionRef<bool()> has_work);

}  // namespace kept::feed

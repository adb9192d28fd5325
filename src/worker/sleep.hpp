// A worker gives its process up when the pool needs it, and goes on in another as after a restart. What a
// restart may lose, at the price of a recompute or of a wait, is saved first or taken from its worker slot.
#pragma once

#include "worker/stream.hpp"

namespace kept::worker {

// After a step that has published its result. There is no stream if it has no replication slot.
// `work_due_at` is for the work that is not its views'.
void saveForSleep(feed::WorkerSlot& worker_slot, const ViewRegistry& registry, Stream* stream,
                  Timestamp work_due_at);

// Or each waking would add PostgreSQL's lines on the start of decoding to the log.
void keepDecodingOutOfLog();

// Before the first batch in the next process. `undisturbed` if there has been no DDL and no notice since.
void takeUpAfterSleep(const feed::WorkerSlot& worker_slot, const ViewRegistry& registry, const Stream& stream,
                      bool undisturbed);

}  // namespace kept::worker

// Work on a view that takes long runs in a process of its own, so that the worker's other views go on.
//
// The recompute task locks the view and its sources, takes a snapshot that keeps vacuum back, and says that
// it is ready. The next batch hands it its own version and the view's change up to that. So the recompute
// task reads tables and kept views at one version, as the batch would have.
#pragma once

#include "worker/feed_changes.hpp"
#include "worker/worker_view.hpp"

namespace kept::worker {

// What a batch would have done to the view.
struct Handoff {
  // What it is for. It does not hold for other rows, nor for another program.
  FullXid saved_by = 0;
  std::uint64_t signature = 0;

  VersionPtr version{};
  Lsn lsn = 0;
  engine::Clock clock{};
  view::Cause cause = view::Cause::Batch;  // any other is a recompute's
  bool has_dependents = false;
};

extern const pg::TaskKind kRecomputeTask;

// False for a while after one could not be started.
bool recomputeTasksAvailable();

// Starts the recompute tasks that are wanted. All that was committed before `sync_request` will be in their
// rows.
void startRecomputeTasks(feed::WorkerSlot& worker_slot, const std::vector<WorkerView*>& views,
                         feed::SyncRequest sync_request);

// Before a batch: notes those that are ready. Answers whether any has ended.
bool followRecomputeTasks(const std::vector<WorkerView*>& views);

void handOffTo(WorkerView& view, const Handoff& handoff, const FeedChanges* changes);
void callOffRecomputeTask(WorkerView& view);
// Those whose views have left the worker, or have nothing to be kept: each holds its view's lock.
void callOffStrayRecomputeTasks(feed::WorkerSlot& worker_slot, const std::vector<WorkerView*>& views);

// They must not outlive their worker: one would keep DROP DATABASE waiting.
void stopRecomputeTasks(feed::WorkerSlot& worker_slot);

// handoff_file.cpp. The first two need a transaction. `changes` is null for a recompute.
void writeHandoff(const WorkerView& view, const Handoff& handoff, const FeedChanges* changes);
Handoff readHandoff(int worker_pid, Oid view, feed::Transaction& changes);
void eraseHandoff(Oid view);

}  // namespace kept::worker

// What a batch would have done to a view, written to a temporary file for the view's recompute task.
#pragma once

#include "view/consumer.hpp"
#include "worker/feed_changes.hpp"

namespace kept::worker {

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

// These two need a transaction. `changes` is null for a recompute.
void writeHandoff(const engine::Program& program, const Handoff& handoff, const FeedChanges* changes);
Handoff readHandoff(int worker_pid, Oid view, feed::Transaction& changes);

void eraseHandoff(Oid view);

}  // namespace kept::worker

// What a round would have done to a view, written to a temporary file for the view's rebuilder.
#pragma once

#include "worker/batch/feed_changes.hpp"

namespace kept::worker {

struct Briefing {
  // What it is for. It does not hold for other rows, nor for another program.
  FullXid saved_by = 0;
  std::uint64_t signature = 0;

  VersionPtr version{};
  Lsn lsn = 0;
  engine::Clock clock{};
  bool recompute = false;
  bool has_dependents = false;
};

// These two need a transaction. `changes` is null for a recompute.
void writeBriefing(const engine::Program& program, const Briefing& briefing, const FeedChanges* changes);
Briefing readBriefing(int worker_pid, Oid view, feed::Transaction& changes);

void eraseBriefing(Oid view);

}  // namespace kept::worker

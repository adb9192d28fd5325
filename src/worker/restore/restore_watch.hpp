// Has restored views filled, but not while the restore goes on: they would be maintained through the load
// of their sources, and the dump may end with a REFRESH of its own. The same process recomputes the immediate
// views that a restart has outdated, as with a new collation version.
#pragma once

#include "feed/sync/worker_slot.hpp"
#include "pg/process/process.hpp"
#include "pg/process/tasks.hpp"

namespace kept::worker {

extern const pg::TaskKind kRestoreTask;  // its argument says whether to review, or to fill

class RestoreWatch {
 public:
  void lookAgain();
  [[nodiscard]] bool settled() const { return settled_; }
  // For the default worker, outside a transaction.
  void step(feed::WorkerSlot& worker_slot);

 private:
  [[nodiscard]] bool restoreIsOver(feed::WorkerSlot& worker_slot);

  bool settled_ = true;
  bool reviewing_ = false;
  Timestamp last_seen_at_work_ = 0;
  Timestamp not_before_ = 0;
  Timestamp pause_ = 0;  // grows while attempts leave something to do
};

// It must not outlive its worker: it would keep DROP DATABASE waiting.
void stopRestoreTask();

}  // namespace kept::worker

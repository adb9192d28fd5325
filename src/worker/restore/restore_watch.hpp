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
  // Answers when the worker's next process should look again.
  [[nodiscard]] Timestamp saveForSleep(feed::WorkerSlot& worker_slot) const;

 private:
  bool settled_ = true;
  bool reviewing_ = false;

  Timestamp not_before_ = 0;
  Timestamp pause_ = 0;  // grows while attempts leave something to do
};

}  // namespace kept::worker

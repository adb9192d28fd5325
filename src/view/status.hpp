// What can be told of each view without waiting for anything.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/declaration/declaration.hpp"
#include "catalog/tables/progress.hpp"
#include "feed/sync/worker_slot.hpp"
#include "view/failures.hpp"

namespace kept::view {

struct Status {
  Oid view = 0;
  catalog::Declaration declaration{};
  catalog::Progress progress{};
  // Error also if a view that it reads is, and Hydrating also while its worker is stalled.
  catalog::State state = catalog::State::Unpopulated;
  std::optional<Failure> failure{};
  std::optional<std::string> worker{};  // for an 'async' view
  Lsn version = 0;
  Timestamp behind_since = 0;  // of the oldest change that it is known to miss; 0 if there is none
  Oid blocked_on = 0;          // a relation that its worker cannot lock
  Oid held_by = 0;             // a view that it reads, and that is paused or has no rows
};

struct WorkerStatus {
  feed::Phase phase = feed::Phase::Starting;
  int pid = 0;
  std::string error{};  // that ended its last process, unless it has got over it

  Timestamp queued_since = 0;  // for one of the pool's processes

  // Whether it lacks something that it needs to keep any view.
  [[nodiscard]] bool stalled() const;
};

WorkerStatus workerStatus(const std::string& name);

// Of the views that the current user may monitor, as the active snapshot sees them.
std::vector<Status> viewStatuses();

// When a view with kept.refresh_every is due. Its progress has the start of the last attempt as its clock,
// and that attempt's error. Readers do not get that error, as the rows are those of the last refresh.
std::optional<Timestamp> nextRefresh(const catalog::Declaration& declaration,
                                     const catalog::Progress& progress);

// Whether no rule reads all of an input, and the rules do not fail again and again.
bool isIncremental(const Status& status);

// The latest position at which the rows of an 'async' view are known to be right.
Lsn versionOf(Oid view, const catalog::Progress& progress);

// An immediate view's writers share no count of its rows. Nothing while the view is locked against readers.
std::optional<std::int64_t> countRows(Oid view);

// The end of the WAL that this server has written, or on a standby replayed.
Lsn presentPosition();

}  // namespace kept::view

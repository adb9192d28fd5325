// The default worker's work for 'manual' views: it notes which of their sources have changed.
//
// Invariant: a stored note of the present slot lacks no write that the slot has let go of, and none that
// was committed before a sync request that has been served.
#pragma once

#include <set>

#include "feed/change_notes.hpp"
#include "feed/wal/backlog.hpp"

namespace kept::worker {

// All calls are outside a transaction.
class StalenessTracker {
 public:
  explicit StalenessTracker(bool is_default_worker) : active_(is_default_worker) {}

  // Finds the tables to follow, after a view may have been made, refreshed or dropped.
  void lookAgain() { outdated_ = active_; }
  [[nodiscard]] bool needsFeed();

  // After each batch, before the backlog forgets what the batch's version sees.
  void take(const feed::Backlog& backlog, const VersionPtr& version);
  // Before a sync request is served, and before a checkpoint.
  void save();

 private:
  void resume();
  void beginNote(Oid table, bool with_fingerprint);

  bool active_;
  bool outdated_ = active_;
  std::map<Oid, bool> wanted_;  // and whether a view holds a fingerprint of it
  std::int64_t epoch_ = 0;
  VersionPtr seen_;
  feed::ChangeNotes notes_;
  std::set<Oid> unsaved_;
};

}  // namespace kept::worker

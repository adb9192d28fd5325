// The views that one worker keeps. It follows the catalog through invalidation messages.
#pragma once

#include <set>

#include "feed/wal/collector.hpp"
#include "worker/worker_view.hpp"

namespace kept::worker {

class ViewRegistry {
 public:
  explicit ViewRegistry(std::string worker);  // a process has one

  // Each after the views that it reads.
  [[nodiscard]] const std::vector<WorkerView*>& views() const { return order_; }
  [[nodiscard]] bool anyPopulated() const;

  // Takes in invalidations, and marks stale the views that they concern.
  void noticeChanges();
  void lookAgain() { outdated_ = true; }
  // Outside a transaction: finds the views, and loads the programs that locks allow.
  void refresh();
  // Moves whenever a refresh may have changed anything.
  [[nodiscard]] std::uint64_t edition() const { return edition_; }
  [[nodiscard]] bool knowsAllFills() const { return fill_generation_ == feed::server().fill_generation; }

  [[nodiscard]] feed::Watch watch() const;
  [[nodiscard]] bool awaitsFill() const { return !filled_from_.empty(); }
  [[nodiscard]] bool isFilledFrom(Oid relation) const { return filled_from_.contains(relation); }
  // Whether the version has all writes to these relations that no feed of this process carries.
  [[nodiscard]] bool seesHiddenWrites(const Version& version, const std::vector<Oid>& relations) const;
  // In a transaction: those of these tables whose old rows no worker's view needs, as far as that is known
  // yet.
  [[nodiscard]] std::vector<Oid> needingNoOldRows(std::vector<Oid> tables) const;

 private:
  void settleDoubts();
  void list();
  void adopt(WorkerView& view, const catalog::Progress& progress);
  void load(WorkerView& view);
  void link();

  std::string worker_;
  std::map<Oid, WorkerView> views_;
  std::vector<WorkerView*> order_;
  bool outdated_ = true;
  std::uint64_t edition_ = 0;
  std::uint64_t invalidations_seen_ = 0;
  Oid progress_table_ = 0;
  std::uint64_t fill_generation_ = 0;
  std::set<Oid> filled_from_;
  std::map<Oid, FullXid> hidden_writes_;
  std::set<Oid> others_;  // the views of other workers
  bool any_unpopulated_ = true;
};

}  // namespace kept::worker

#include "view/status.hpp"

#include <map>
#include <set>

#include "catalog/assignment.hpp"
#include "catalog/rights.hpp"
#include "feed/wal/position.hpp"
#include "feed/wal/slot.hpp"
#include "pg/handles.hpp"
#include "pg/process/process.hpp"
#include "store/view_rows.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/xlogrecovery.h"
}

namespace kept::view {
namespace {

constexpr Timestamp kLongestSilence = 20 * pg::kSecond;

void noteBehind(Status& status, Timestamp since) {
  if (since == 0 || (status.behind_since != 0 && since >= status.behind_since)) return;
  if (since <= pg::clockNow()) status.behind_since = since;
}

void addSources(Oid view, const std::map<Oid, catalog::Progress>& all, std::set<Oid>& sources) {
  const auto row = all.find(view);
  for (std::size_t i = 0; row != all.end() && i < row->second.leaves.size(); ++i) {
    if (sources.insert(row->second.leaves[i]).second) addSources(row->second.leaves[i], all, sources);
  }
}

// The system tables say only what was last written. The worker knows how far it has come since.
// Answers whether it had anything to say of the view.
bool askWorker(Status& status, const feed::WorkerSlot& worker_slot, const std::set<Oid>& sources) {
  noteBehind(status, worker_slot.taken[feed::bucketOf(status.view)]);
  for (const Oid source : sources) {
    noteBehind(status, worker_slot.taken[feed::bucketOf(source)]);
    noteBehind(status, worker_slot.pending[feed::bucketOf(source)]);
  }
  // DDL marks no bucket, and it takes the worker to tell which views it has changed.
  if (const Timestamp queued = worker_slot.queued_since;
      worker_slot.catalog_commits != worker_slot.catalog_commits_followed &&
      pg::clockNow() > queued + pg::kSecond)
    noteBehind(status, queued);
  const feed::SharedLock lock;
  const auto lagging_view =
      std::ranges::find(worker_slot.laggingViews(), status.view, &feed::LaggingView::view);
  if (lagging_view != worker_slot.laggingViews().end()) {
    noteBehind(status, lagging_view->since);
    status.blocked_on = lagging_view->blocked_on;
    if (status.state != catalog::State::Paused)
      status.version = std::max(status.version, lagging_view->version);
    return true;
  }
  if (worker_slot.lagging_view_count >= feed::WorkerSlot::kMostLaggingViews) return false;
  if (status.state == catalog::State::Ready) status.version = std::max(status.version, worker_slot.version);
  return true;
}

// A standby has only the system tables, where a running worker leaves a mark every few seconds.
bool seemsFollowedOnPrimary(const Status& status, Timestamp current_at) {
  return status.state != catalog::State::Paused && !OidIsValid(status.held_by) &&
         GetLatestXTime() < current_at + kLongestSilence;
}

void followWorker(Status& status, const std::string& worker, const std::map<Oid, catalog::Progress>& all) {
  Timestamp current_at = status.progress.last_refreshed;
  const auto checkpoint = catalog::readCheckpoint(worker, GetActiveSnapshot());
  if (checkpoint && checkpoint->speaksFor(status.view, status.progress)) {
    status.version = checkpoint->lsn;
    current_at = checkpoint->saved_at;
  }
  if (status.state == catalog::State::Unpopulated) return;
  std::set<Oid> sources;
  addSources(status.view, all, sources);
  for (const Oid source : sources) {
    const catalog::State state = all.contains(source) ? all.at(source).state : catalog::State::Ready;
    if (state == catalog::State::Paused || state == catalog::State::Unpopulated) status.held_by = source;
  }
  bool known = false;
  if (RecoveryInProgress()) {
    known = seemsFollowedOnPrimary(status, current_at);
  } else if (const feed::WorkerSlot* worker_slot = feed::findWorkerSlot(MyDatabaseId, worker);
             worker_slot != nullptr && worker_slot->phase == feed::Phase::Running) {
    known = askWorker(status, *worker_slot, sources);
  } else if (status.state == catalog::State::Ready && workerStatus(worker).stalled()) {
    status.state = catalog::State::Hydrating;
  }
  // If no one is looking at the changes that it misses, there may be any.
  if (!known || (status.state == catalog::State::Error && status.behind_since == 0))
    noteBehind(status, current_at);
}

void followSchedule(Status& status) {
  const std::optional<Timestamp> due = nextRefresh(status.declaration, status.progress);
  if (!due || status.state == catalog::State::Unpopulated) return;
  noteBehind(status, *due);
  if (status.progress.error.code == 0 || status.failure) return;
  status.state = catalog::State::Error;
  status.failure = Failure{status.view, status.progress.error};
  noteBehind(status, status.progress.last_refreshed + status.declaration.refresh_every);
}

}  // namespace

std::optional<Timestamp> nextRefresh(const catalog::Declaration& declaration,
                                     const catalog::Progress& progress) {
  constexpr Timestamp kSoonestRetry = 60 * pg::kSecond;
  if (declaration.refresh_every == 0 || declaration.maintain.followsChanges()) return std::nullopt;
  const Timestamp retry = std::max(kSoonestRetry, declaration.refresh_every / 10);
  const Timestamp last = std::max(progress.clock, progress.last_refreshed);
  return last +
         (progress.error.code != 0 ? std::min(retry, declaration.refresh_every) : declaration.refresh_every);
}

bool WorkerStatus::stalled() const {
  return !error.empty() ||
         (phase != feed::Phase::Starting && phase != feed::Phase::Stopped && phase != feed::Phase::Running);
}

WorkerStatus workerStatus(const std::string& name) {
  if (const feed::WorkerSlot* worker_slot = feed::findWorkerSlot(MyDatabaseId, name)) {
    const feed::SharedLock lock;
    return {worker_slot->phase, worker_slot->pid, worker_slot->error.data(), worker_slot->queued_since};
  }
  if (feed::isPreloaded() && feed::server().left_out && feed::freeSlots() <= feed::slotsToLeave(name) &&
      !feed::findSlot(feed::slotName(MyDatabaseId, name)))
    return {feed::Phase::NoSlot};
  // The launcher asks for no more workers while it has no process for those before them.
  const bool starved = std::ranges::any_of(feed::workerSlots(), [](const feed::WorkerSlot& worker_slot) {
    return worker_slot.database != InvalidOid && worker_slot.phase == feed::Phase::NoProcess;
  });
  return {starved || !feed::isPreloaded() ? feed::Phase::NoProcess : feed::Phase::Starting};
}

Lsn versionOf(Oid view, const catalog::Progress& progress) {
  Status status{.view = view, .progress = progress, .state = progress.state, .version = progress.lsn};
  followWorker(status, catalog::assignWorkers()[view], {});
  return status.version;
}

// A writer whose rules succeed saves no progress, so there only time ends the count.
bool isIncremental(const Status& status) {
  const catalog::Progress& progress = status.progress;
  const bool lapsed = status.declaration.maintain.isKeptByWriters() &&
                      pg::clockNow() > progress.last_refreshed + 60 * pg::kSecond;
  return progress.incremental && (progress.failed_batches < 3 || lapsed);
}

std::vector<Status> viewStatuses() {
  const std::map<Oid, catalog::Progress> all = catalog::readAllProgress(GetActiveSnapshot());
  const std::map<Oid, std::string> workers = catalog::assignWorkers();
  std::vector<Status> statuses;
  for (const Oid view : catalog::keptViews()) {
    const auto declaration = catalog::mayMonitor(view) ? catalog::readDeclaration(view) : std::nullopt;
    const pg::CachedRow relation(RELOID, view);
    if (!declaration || !relation) continue;
    Status& status = statuses.emplace_back(Status{view, *declaration});
    status.progress = all.contains(view) ? all.at(view) : catalog::progressOf(view);
    status.failure = failureOf(view);
    status.state = status.failure ? catalog::State::Error : status.progress.state;
    if (status.state == catalog::State::Error && !status.failure)
      status.failure = Failure{view, status.progress.error};
    if (status.state == catalog::State::Paused) status.failure = lastFailureOf(view);
    if (!relation.form<FormData_pg_class>()->relispopulated) status.state = catalog::State::Unpopulated;
    status.version = status.progress.lsn;
    followSchedule(status);
    if (!workers.contains(view)) continue;
    status.worker = workers.at(view);
    followWorker(status, workers.at(view), all);
  }
  return statuses;
}

std::optional<std::int64_t> countRows(Oid view) {
  if (!pg::call(ConditionalLockRelationOid, view, AccessShareLock) || !pg::CachedRow(RELOID, view))
    return std::nullopt;
  std::int64_t rows = 0;
  store::forEachRowOf(view, [&](delta::Row /*row*/) { ++rows; });
  return rows;
}

Lsn presentPosition() { return RecoveryInProgress() ? GetXLogReplayRecPtr(nullptr) : feed::insertPosition(); }

}  // namespace kept::view

#include "maintain/status.hpp"

#include <map>
#include <set>

#include "catalog/rights.hpp"
#include "feed/decoder.hpp"
#include "maintain/worker/assignment.hpp"
#include "maintain/worker/process.hpp"
#include "pg/handles.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "access/xlogrecovery.h"
}

namespace kept::maintain {
namespace {

constexpr Timestamp kLongestSilence = 20 * kSecond;

void noteBehind(Status& status, Timestamp since) {
  if (since != 0 && (status.behind_since == 0 || since < status.behind_since)) status.behind_since = since;
}

void addSources(Oid view, const std::map<Oid, Progress>& all, std::set<Oid>& sources) {
  const auto row = all.find(view);
  for (std::size_t i = 0; row != all.end() && i < row->second.leaves.size(); ++i) {
    if (sources.insert(row->second.leaves[i]).second) addSources(row->second.leaves[i], all, sources);
  }
}

// The ledgers say only what was last written. The worker knows how far it has come since.
// Answers whether it had anything to say of the view.
bool askWorker(Status& status, const Station& station, const std::set<Oid>& sources) {
  noteBehind(status, station.taken[bucketOf(status.view)]);
  for (const Oid source : sources) {
    noteBehind(status, station.taken[bucketOf(source)]);
    noteBehind(status, station.pending[bucketOf(source)]);
  }
  const SharedLock lock;
  const auto laggard = std::ranges::find(station.laggards(), status.view, &Laggard::view);
  if (laggard != station.laggards().end()) {
    noteBehind(status, laggard->since);
    status.blocked_on = laggard->blocked_on;
    if (status.state != State::Paused) status.version = std::max(status.version, laggard->version);
    return true;
  }
  if (station.laggard_count >= Station::kMostLaggards) return false;
  if (status.state == State::Ready) status.version = std::max(status.version, station.version);
  return true;
}

// A standby has only the ledgers, where a running worker leaves a mark every few seconds.
bool seemsFollowedOnPrimary(const Status& status, Timestamp current_at) {
  return status.state != State::Paused && !OidIsValid(status.held_by) &&
         GetLatestXTime() < current_at + kLongestSilence;
}

void followWorker(Status& status, const std::string& worker, const std::map<Oid, Progress>& all) {
  Timestamp current_at = status.progress.last_refreshed;
  const auto checkpoint = readCheckpoint(worker, GetActiveSnapshot());
  if (checkpoint && checkpoint->speaksFor(status.view, status.progress)) {
    status.version = checkpoint->lsn;
    current_at = checkpoint->saved_at;
  }
  if (status.state == State::Unpopulated) return;
  std::set<Oid> sources;
  addSources(status.view, all, sources);
  for (const Oid source : sources) {
    const State state = all.contains(source) ? all.at(source).state : State::Ready;
    if (state == State::Paused || state == State::Unpopulated) status.held_by = source;
  }
  bool known = false;
  if (RecoveryInProgress()) {
    known = seemsFollowedOnPrimary(status, current_at);
  } else if (const Station* station = findStation(MyDatabaseId, worker);
             station != nullptr && station->phase == Phase::Running) {
    known = askWorker(status, *station, sources);
  } else if (status.state == State::Ready && workerStatus(worker).stalled()) {
    status.state = State::Hydrating;
  }
  // If no one is looking at the changes that it misses, there may be any.
  if (!known || (status.state == State::Error && status.behind_since == 0)) noteBehind(status, current_at);
}

}  // namespace

bool WorkerStatus::stalled() const {
  return !error.empty() || (phase != Phase::Starting && phase != Phase::Stopped && phase != Phase::Running);
}

WorkerStatus workerStatus(const std::string& name) {
  if (const Station* station = findStation(MyDatabaseId, name)) {
    const SharedLock lock;
    return {station->phase, station->pid, station->error.data()};
  }
  // The launcher asks for no more workers while it has no process for those before them.
  const bool starved = std::ranges::any_of(stations(), [](const Station& station) {
    return station.database != InvalidOid && station.phase == Phase::NoProcess;
  });
  return {starved || !isPreloaded() ? Phase::NoProcess : Phase::Starting};
}

Lsn versionOf(Oid view, const Progress& progress) {
  Status status{.view = view, .progress = progress, .state = progress.state, .version = progress.lsn};
  followWorker(status, assignWorkers()[view], {});
  return status.version;
}

std::vector<Status> viewStatuses() {
  const std::map<Oid, Progress> all = readAllProgress(GetActiveSnapshot());
  const std::map<Oid, std::string> workers = assignWorkers();
  std::vector<Status> statuses;
  for (const Oid view : catalog::keptViews()) {
    const auto declaration = catalog::mayMonitor(view) ? catalog::readDeclaration(view) : std::nullopt;
    const pg::CachedRow relation(RELOID, view);
    if (!declaration || !relation) continue;
    Status& status = statuses.emplace_back(Status{view, *declaration});
    status.progress = all.contains(view) ? all.at(view) : progressOf(view);
    status.failure = failureOf(view);
    status.state = status.failure ? State::Error : status.progress.state;
    if (status.state == State::Error && !status.failure)
      status.failure = Failure{view, status.progress.error};
    if (!relation.form<FormData_pg_class>()->relispopulated) status.state = State::Unpopulated;
    status.version = status.progress.lsn;
    if (!workers.contains(view)) continue;
    status.worker = workers.at(view);
    followWorker(status, workers.at(view), all);
  }
  return statuses;
}

Lsn presentPosition() { return RecoveryInProgress() ? GetXLogReplayRecPtr(nullptr) : feed::insertPosition(); }

}  // namespace kept::maintain

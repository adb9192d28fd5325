#include "maintain/status.hpp"

#include <map>
#include <set>

#include "catalog/rights.hpp"
#include "feed/decoder.hpp"
#include "maintain/worker/assignment.hpp"
#include "maintain/worker/shared.hpp"
#include "pg/handles.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "access/xlogrecovery.h"
}

namespace kept::maintain {
namespace {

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
void askWorker(Status& status, const Station& station, const std::set<Oid>& sources) {
  for (const Oid source : sources) {
    noteBehind(status, station.taken[bucketOf(source)]);
    noteBehind(status, station.pending[bucketOf(source)]);
  }
  const SharedLock lock;
  const auto laggard = std::ranges::find(station.laggards(), status.view, &Laggard::view);
  if (laggard != station.laggards().end()) {
    noteBehind(status, laggard->since);
    status.blocked_on = laggard->blocked_on;
    status.version = std::max(status.version, laggard->version);
  } else if (status.state == State::Ready) {
    status.version = std::max(status.version, station.version);
  }
}

void followWorker(Status& status, const std::string& worker, const std::map<Oid, Progress>& all) {
  const auto checkpoint = readCheckpoint(worker, GetActiveSnapshot());
  if (checkpoint && checkpoint->speaksFor(status.view, status.progress)) status.version = checkpoint->lsn;
  if (status.state == State::Unpopulated) return;
  std::set<Oid> sources;
  addSources(status.view, all, sources);
  const auto stopped = [&](Oid view) { return all.contains(view) && all.at(view).state == State::Paused; };
  const Station* station = findStation(MyDatabaseId, worker);
  const bool followed = RecoveryInProgress() || (station != nullptr && station->phase == Phase::Running);
  // No one is looking at the changes that it misses, so there may be any since its last one.
  if (status.state == State::Error || stopped(status.view) || std::ranges::any_of(sources, stopped) ||
      !followed) {
    noteBehind(status, status.progress.last_refreshed);
  } else if (station != nullptr) {
    askWorker(status, *station, sources);
  }
}

}  // namespace

std::vector<Status> viewStatuses() {
  const std::map<Oid, Progress> all = readAllProgress(GetActiveSnapshot());
  const std::map<Oid, std::string> workers = assignWorkers();
  std::vector<Status> statuses;
  for (const Oid view : catalog::keptViews()) {
    const auto declaration = catalog::mayMonitor(view) ? catalog::readDeclaration(view) : std::nullopt;
    const pg::CachedRow relation(RELOID, view);
    if (!declaration || !relation) continue;
    Status& status = statuses.emplace_back(Status{view, *declaration});
    status.progress = all.contains(view) ? all.at(view) : readProgress(view).value_or(Progress{});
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

#include "maintain/waiting.hpp"

#include <set>

#include "maintain/progress.hpp"
#include "maintain/worker/assignment.hpp"
#include "maintain/worker/process.hpp"
#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/replication.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {
namespace {

constexpr long kPollMilliseconds = 50;
constexpr const char* kSeeDoctor = "See kept.views and kept.doctor().";

using Matters = FunctionRef<bool(const Laggard&)>;

class Request {
 public:
  Request(Station& station, const Buckets& urged, bool checkpointed) : station(&station) {
    {
      const SharedLock lock;
      name_ = station.name;
      station.urged |= urged;
      if (checkpointed) station.checkpoint_for = station.requested + 1;
      ticket_ = ++station.requested;
    }
    station.wake();
  }

  // A worker that has left had nothing to keep.
  bool served(Matters matters) {
    const SharedLock lock;
    waiting_for.clear();
    if (station->database != MyDatabaseId || station->name != name_) return true;
    if (station->served < ticket_) return false;
    for (const Laggard& laggard : station->laggards()) {
      if (laggard.served < ticket_ && matters(laggard)) waiting_for.push_back(laggard);
    }
    return waiting_for.empty() && station->laggard_count <= Station::kMostLaggards;
  }

  Station* station;
  std::vector<Laggard> waiting_for;

 private:
  std::array<char, 64> name_{};
  Ticket ticket_ = 0;
};

[[noreturn]] void raiseSelfBlocked(const std::string& detail) {
  pg::raise({ERRCODE_ACTIVE_SQL_TRANSACTION, "kept views cannot catch up while this transaction is open",
             detail, "Commit first, then wait."});
}

void checkNotInTheWay(const Request& request) {
  for (const Laggard& laggard : request.waiting_for) {
    for (LOCKMODE held = AccessShareLock; OidIsValid(laggard.blocked_on) && held <= AccessExclusiveLock;
         ++held) {
      if (!DoLockModesConflict(held, laggard.lock_mode) || !pg::holdsLock(laggard.blocked_on, held)) continue;
      raiseSelfBlocked("It holds a lock on " + pg::quotedRelationName(laggard.blocked_on) +
                       " that the worker needs.");
    }
  }
  if (request.station->phase != Phase::MakingSlot || GetTopTransactionIdIfAny() == InvalidTransactionId)
    return;
  LOCKTAG tag;
  SET_LOCKTAG_TRANSACTION(tag, GetTopTransactionIdIfAny());
  if (pg::call(LockHasWaiters, &tag, ExclusiveLock, false))
    raiseSelfBlocked("It has written, and the worker's new replication slot must wait for it to end.");
}

std::string obstacleOf(const Request& request) {
  switch (request.station->phase) {
    case Phase::NoProcess:
      return "No background worker is free.";
    case Phase::NotLogical:
      return "wal_level is not logical.";
    case Phase::NoSlot:
      return "No replication slot is free.";
    case Phase::MakingSlot:
      return "The worker's new replication slot is waiting for open transactions to end.";
    default:
      break;
  }
  const bool locked = !request.waiting_for.empty() && OidIsValid(request.waiting_for.front().blocked_on);
  return locked ? "The worker is waiting for a lock." : "The worker is still at work.";
}

// The workers of the wanted views that have rows to keep.
std::set<std::string> workersFor(std::optional<Oid> wanted) {
  std::set<std::string> workers;
  const bool has_written = GetTopTransactionIdIfAny() != InvalidTransactionId;
  for (const auto& [view, worker] : assignWorkers()) {
    if ((wanted && view != *wanted) || (workers.contains(worker) && !has_written)) continue;
    const Progress progress = readProgress(view).value_or(Progress{});
    if (progress.state == State::Unpopulated || progress.state == State::Paused) continue;
    if (has_written && progress.saved_by == feed::currentXid())
      raiseSelfBlocked("It has created or changed materialized view " + pg::quotedRelationName(view) + ".");
    workers.insert(worker);
  }
  return workers;
}

std::vector<Request> requestsFor(std::optional<Oid> view, bool checkpointed) {
  std::set<Station*> wanted;
  for (const std::string& worker : workersFor(view)) {
    Station* station = findStation(MyDatabaseId, worker);
    if (station == nullptr) station = pokeWorker(MyDatabaseId, worker.c_str());
    if (station == nullptr)
      pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "no worker can keep the views of this database",
                 "", kSeeDoctor});
    wanted.insert(station);
  }
  // One that is clearing up after its last view is waited for too.
  for (Station* station : stationsOf(MyDatabaseId)) {
    if (!view && station->phase != Phase::NoProcess) wanted.insert(station);
  }
  std::vector<Request> requests;
  for (Station* station : wanted)
    requests.emplace_back(*station, view ? Buckets().set(bucketOf(*view)) : Buckets().set(), checkpointed);
  return requests;
}

}  // namespace

void awaitViews(std::optional<Oid> view, std::int64_t timeout, bool checkpointed) {
  const Timestamp deadline = clockNow() + timeout;
  const pg::Finally stop([] { stopAwaiting(); });
  for (Request& request : requestsFor(view, checkpointed)) {
    while (!request.served([&](const Laggard& laggard) { return !view || laggard.view == *view; })) {
      checkNotInTheWay(request);
      if (clockNow() >= deadline)
        pg::raise({ERRCODE_QUERY_CANCELED, "timed out waiting for kept views to catch up",
                   obstacleOf(request), kSeeDoctor});
      request.station->await(
          std::min(kPollMilliseconds, TimestampDifferenceMilliseconds(clockNow(), deadline) + 1));
    }
  }
}

// Interrupts are held during a commit, so a cancel is looked for here, as synchronous replication does.
void awaitCommit(const Buckets& written, int timeout_ms) {
  const Timestamp deadline = clockNow() + timeout_ms * kMillisecond;
  std::vector<Request> requests;
  for (Station* station : stationsOf(MyDatabaseId)) {
    bool concerned = false;
    for (std::size_t bucket = 0; bucket < kBuckets && !concerned; ++bucket)
      concerned = written[bucket] && station->watched[bucket];
    if (concerned || written.all()) requests.emplace_back(*station, written, false);
  }
  const pg::Finally stop([] { stopAwaiting(); });
  for (Request& request : requests) {
    while (!request.served([&](const Laggard& laggard) { return (laggard.buckets & written).any(); })) {
      const bool cancelled = std::exchange(QueryCancelPending, 0) != 0 || ProcDiePending != 0;
      if (cancelled || (timeout_ms > 0 && clockNow() >= deadline)) {
        return pg::warn(
            {ERRCODE_WARNING,
             cancelled ? "canceling the wait for kept views to catch up"
                       : "timed out waiting for kept views to catch up",
             "The transaction has committed, but the views may not reflect it yet. " + obstacleOf(request),
             kSeeDoctor});
      }
      request.station->await(kPollMilliseconds);
    }
  }
}

}  // namespace kept::maintain

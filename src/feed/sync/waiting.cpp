#include "feed/sync/waiting.hpp"

#include <set>

#include "catalog/assignment.hpp"
#include "catalog/tables/progress.hpp"
#include "feed/sync/spin_wait.hpp"
#include "pg/handles.hpp"
#include "pg/hooks/remembered.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/process/process.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "storage/proc.h"
#include "storage/procsignal.h"
}

namespace kept::feed {
namespace {

constexpr long kPollMilliseconds = 50;
constexpr Timestamp kLongestWaitBehindDdl = 200 * pg::kMillisecond;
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

  bool served(Matters matters) {
    if (!std::exchange(looked_, true)) yieldUntilServed(*station, ticket_);
    if (!isAnswered(matters)) return false;
    noteAnswer(*station, start_);
    return true;
  }

  [[nodiscard]] bool heldUpByLock() const {
    return !waiting_for.empty() && OidIsValid(waiting_for.front().blocked_on);
  }

  Station* station;
  std::vector<Laggard> waiting_for;

 private:
  // A worker that has left had nothing to keep.
  bool isAnswered(Matters matters) {
    const SharedLock lock;
    waiting_for.clear();
    if (station->database != MyDatabaseId || station->name != name_) return true;
    if (station->served < ticket_) return false;
    for (const Laggard& laggard : station->laggards()) {
      if (laggard.served < ticket_ && matters(laggard)) waiting_for.push_back(laggard);
    }
    return waiting_for.empty() && station->laggard_count <= Station::kMostLaggards;
  }

  std::array<char, 64> name_{};
  Ticket ticket_ = 0;
  Timestamp start_ = pg::clockNow();
  bool looked_ = false;
};

[[noreturn]] void raiseSelfBlocked(const std::string& detail) {
  pg::raise({ERRCODE_ACTIVE_SQL_TRANSACTION, "kept views cannot catch up while this transaction is open",
             detail, "Commit first, then wait."});
}

void checkNotInTheWay(const Request& request) {
  for (const Laggard& laggard : request.waiting_for) {
    if (OidIsValid(laggard.blocked_on) && pg::holdsLockAgainst({laggard.blocked_on, laggard.lock_mode}))
      raiseSelfBlocked("It holds a lock on " + pg::quotedRelationName(laggard.blocked_on) +
                       " that the worker needs.");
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
  return request.heldUpByLock() ? "The worker is waiting for a lock." : "The worker is still at work.";
}

// The workers of the wanted views that have rows to keep.
std::set<std::string> workersFor(std::optional<Oid> wanted) {
  std::set<std::string> workers;
  const bool has_written = GetTopTransactionIdIfAny() != InvalidTransactionId;
  for (const auto& [view, worker] : catalog::assignWorkers()) {
    if ((wanted && view != *wanted) || (workers.contains(worker) && !has_written)) continue;
    const catalog::Progress progress = catalog::progressOf(view);
    if (progress.state == catalog::State::Unpopulated || progress.state == catalog::State::Paused) continue;
    if (has_written && progress.saved_by == currentXid())
      raiseSelfBlocked("It has created or changed materialized view " + pg::quotedRelationName(view) + ".");
    workers.insert(worker);
  }
  return workers;
}

std::vector<Request> requestsFor(std::optional<Oid> view, bool checkpointed) {
  static pg::Remembered<std::optional<Oid>, std::set<std::string>> workers;
  std::set<Station*> wanted;
  for (const std::string& worker : workers.to(view, [&] { return workersFor(view); })) {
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

// A view that changes its worker during a wait must be asked of the new one.
class HandoverWatch {
 public:
  bool needsPass() {
    const std::uint64_t now = isPreloaded() ? handovers().load() : 0;
    return std::exchange(seen_, now) != now;
  }

 private:
  std::optional<std::uint64_t> seen_;
};

struct Patience {
  Timestamp with_work;
  Timestamp with_lock;
  Timestamp with_circle;  // in which the worker is queued behind DDL that waits for this transaction

  [[nodiscard]] Timestamp with(const Request& request) const {
    if (!request.heldUpByLock()) return with_work;
    const bool circle = with_circle < with_lock && pg::holdsUpDdl(request.waiting_for.front().blocked_on);
    return circle ? with_circle : with_lock;
  }
};

// Returns what is in the way when the time is up.
std::optional<std::string> await(std::optional<Oid> view, bool checkpointed, const Patience& patience) {
  const Timestamp start = pg::clockNow();
  const pg::Finally stop([] { stopAwaiting(); });
  for (HandoverWatch watch; watch.needsPass();) {
    for (Request& request : requestsFor(view, checkpointed)) {
      while (!request.served([&](const Laggard& laggard) { return !view || laggard.view == *view; })) {
        checkNotInTheWay(request);
        const Timestamp deadline = start + patience.with(request);
        if (pg::clockNow() >= deadline) return obstacleOf(request);
        request.station->await(
            std::min(kPollMilliseconds, TimestampDifferenceMilliseconds(pg::clockNow(), deadline) + 1));
      }
    }
  }
  return std::nullopt;
}

bool hasDdlToFollow(const Station* station) {
  return station->catalog_commits != station->catalog_commits_followed;
}

bool watchesAny(const Station& station, const Buckets& written) {
  if (written.all()) return true;
  for (std::size_t bucket = 0; bucket < kBuckets; ++bucket) {
    if (written[bucket] && station.watched[bucket]) return true;
  }
  return false;
}

// Interrupts are held during a commit, so a cancel is looked for here, as synchronous replication does.
// So is a barrier: DROP DATABASE waits for every process to pass one, and a worker may wait for that.
bool awaitAfterCommit(Request& request, const Buckets& written, Timestamp deadline) {
  while (!request.served([&](const Laggard& laggard) { return (laggard.buckets & written).any(); })) {
    const bool cancelled = std::exchange(QueryCancelPending, 0) != 0 || ProcDiePending != 0;
    if (cancelled || pg::clockNow() >= deadline) {
      pg::warn({ERRCODE_WARNING,
                cancelled ? "canceling the wait for kept views to catch up"
                          : "timed out waiting for kept views to catch up",
                "The transaction has committed, but the views may not reflect it yet. " + obstacleOf(request),
                kSeeDoctor});
      return false;
    }
    if (ProcSignalBarrierPending != 0) pg::call(ProcessProcSignalBarrier);
    request.station->await(kPollMilliseconds);
  }
  return true;
}

// After DDL, one worker may start another, so the stations are gone through twice.
bool awaitStations(const Buckets& written, bool after_ddl, Timestamp deadline) {
  for (int passes = after_ddl ? 2 : 1; passes > 0; --passes) {
    std::vector<Request> requests;
    for (Station* station : stationsOf(MyDatabaseId)) {
      if (after_ddl || watchesAny(*station, written)) requests.emplace_back(*station, written, false);
    }
    for (Request& request : requests) {
      if (!awaitAfterCommit(request, written, deadline)) return false;
    }
  }
  return true;
}

}  // namespace

void awaitViews(std::optional<Oid> view, std::int64_t timeout, bool checkpointed) {
  if (const auto obstacle = await(view, checkpointed, {timeout, timeout, timeout}))
    pg::raise(
        {ERRCODE_QUERY_CANCELED, "timed out waiting for kept views to catch up", *obstacle, kSeeDoctor});
}

bool viewCatchesUp(Oid view, std::int64_t timeout, bool checkpointed) {
  bool caught_up = false;
  const Timestamp lock_timeout =
      LockTimeout > 0 ? std::min(timeout, LockTimeout * pg::kMillisecond) : timeout;
  const auto error = pg::tryAside([&] {
    caught_up = !await(view, checkpointed, {timeout, lock_timeout, kLongestWaitBehindDdl});
  });
  if (error && error->transient()) throw pg::Error(*error);
  return caught_up;
}

void awaitCommit(const Buckets& written, int timeout_ms) {
  const Timestamp deadline = timeout_ms > 0 ? pg::clockNow() + timeout_ms * pg::kMillisecond : DT_NOEND;
  const pg::Finally stop([] { stopAwaiting(); });
  bool again = false;
  for (HandoverWatch watch; watch.needsPass(); again = true) {
    const bool after_ddl = again || std::ranges::any_of(stationsOf(MyDatabaseId), hasDdlToFollow);
    if (!awaitStations(written, after_ddl, deadline)) return;
  }
}

}  // namespace kept::feed

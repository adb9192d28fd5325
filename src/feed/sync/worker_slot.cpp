#include "feed/sync/worker_slot.hpp"

#include <new>

#include "pg/postgres.hpp"

extern "C" {
#include "storage/condition_variable.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/shmem.h"
#include "utils/wait_event.h"
}

namespace kept::feed {
namespace {

constexpr const char* kSharedName = "pg_kept";

// Something that a backend holds in a database until its transaction ends.
struct Claim {
  int pid;
  Oid database;
  Oid relation;
};

template <std::size_t Capacity>
struct Claims {
  std::size_t count;
  std::array<Claim, Capacity> list;

  void add(Oid database, Oid relation) {
    if (count < Capacity) list[count++] = {MyProcPid, database, relation};
  }
  void removeOwn() {
    count = std::remove_if(list.begin(), list.begin() + count,
                           [](const Claim& claim) { return claim.pid == MyProcPid; }) -
            list.begin();
  }
  [[nodiscard]] std::span<const Claim> all() const { return {list.data(), count}; }
};

struct Shared {
  LWLock* lock;
  std::atomic<Latch*> launcher;
  std::atomic<bool> look_for_databases;
  std::atomic<bool> visit_again;
  std::atomic<std::size_t> stations_used;
  std::atomic<std::uint64_t> fill_generation;
  std::atomic<std::uint64_t> handovers;
  Claims<8192> fills;
  Claims<256> suspensions;
  UnflushedCommits unflushed;
};

Shared* shared = nullptr;
Station* all_stations = nullptr;
ConditionVariable* announcements = nullptr;  // one for each station
shmem_request_hook_type next_request = nullptr;
shmem_startup_hook_type next_startup = nullptr;
bool has_fills = false;
bool has_suspensions = false;

// More than can run, so that a worker with no process still has a place to say so.
std::size_t stationCount() { return static_cast<std::size_t>(max_worker_processes) + 16; }

std::size_t sharedBytes() {
  return sizeof(Shared) + stationCount() * (sizeof(Station) + sizeof(ConditionVariable));
}

void requestSpace() {
  if (next_request != nullptr) next_request();
  RequestAddinShmemSpace(sharedBytes());
  RequestNamedLWLockTranche(kSharedName, 1);
}

void attachSpace() {
  if (next_startup != nullptr) next_startup();
  LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
  bool found = false;
  void* space = ShmemInitStruct(kSharedName, sharedBytes(), &found);
  shared = static_cast<Shared*>(space);
  all_stations = reinterpret_cast<Station*>(shared + 1);
  announcements = reinterpret_cast<ConditionVariable*>(all_stations + stationCount());
  if (!found) {
    new (shared) Shared{};
    shared->lock = &GetNamedLWLockTranche(kSharedName)->lock;
    for (std::size_t i = 0; i < stationCount(); ++i) {
      new (all_stations + i) Station{};
      ConditionVariableInit(announcements + i);
    }
  }
  LWLockRelease(AddinShmemInitLock);
}

Station* stationNamed(Oid database, const char* name) {
  for (Station& station : stations()) {
    if (station.database == database && std::strcmp(station.name.data(), name) == 0) return &station;
  }
  return nullptr;
}

// Tickets go on from where they were, so that none is ever served twice.
Station* openStation(Oid database, const char* name) {
  Station* station = std::find_if(all_stations, all_stations + stationCount(),
                                  [](const Station& place) { return place.database == InvalidOid; });
  if (station == all_stations + stationCount()) return nullptr;
  strlcpy(station->name.data(), name, station->name.size());
  station->phase = Phase::Starting;
  station->restoring = station->awaited_restore = 0;
  station->lacks_restorer = station->review_due = false;
  station->laggard_count = station->version = 0;
  station->error.front() = '\0';
  for (std::size_t bucket = 0; bucket < kBuckets; ++bucket) {
    station->watched[bucket] = true;
    station->pending[bucket] = station->taken[bucket] = 0;
  }
  station->database = database;
  shared->stations_used = std::max<std::size_t>(shared->stations_used, station - all_stations + 1);
  return station;
}

}  // namespace

void Station::wake() const noexcept {
  if (Latch* target = latch) SetLatch(target);
}

void Station::announce() { ConditionVariableBroadcast(announcements + (this - all_stations)); }

void Station::await(long milliseconds) {
  pg::call(ConditionVariableTimedSleep, announcements + (this - all_stations), milliseconds,
           PG_WAIT_EXTENSION);
}

void stopAwaiting() { ConditionVariableCancelSleep(); }

SharedLock::SharedLock() { LWLockAcquire(shared->lock, LW_EXCLUSIVE); }

// An error has reset the count of held interrupts, which releasing a lock lowers.
SharedLock::~SharedLock() {
  if (InterruptHoldoffCount == 0) HOLD_INTERRUPTS();
  pg::cleanUp([] { LWLockRelease(shared->lock); });
}

void requestSharedMemory() {
  next_request = std::exchange(shmem_request_hook, requestSpace);
  next_startup = std::exchange(shmem_startup_hook, attachSpace);
}

bool isPreloaded() { return shared != nullptr; }

std::span<Station> stations() noexcept {
  return {all_stations, shared != nullptr ? shared->stations_used.load() : 0};
}

std::vector<Station*> stationsOf(Oid database) {
  std::vector<Station*> found;
  for (Station& station : stations()) {
    if (station.database == database) found.push_back(&station);
  }
  return found;
}

Station* findStation(Oid database, const std::string& name) {
  if (!isPreloaded()) return nullptr;
  const SharedLock lock;
  return stationNamed(database, name.c_str());
}

Station* pokeWorker(Oid database, const char* name, Poke reason) noexcept {
  if (!isPreloaded()) return nullptr;
  const SharedLock lock;
  Station* station = stationNamed(database, name);
  if (station == nullptr) station = openStation(database, name);
  if (station == nullptr) return nullptr;
  if (reason == Poke::Restore) station->restoring = MyProcPid;
  if (reason == Poke::Visit) station->review_due = true;
  ++station->pokes;
  station->pid != 0 ? station->wake() : wakeLauncher();
  return station;
}

std::atomic<std::uint64_t>& handovers() noexcept { return shared->handovers; }

void setLauncher(Latch* latch) { shared->launcher = latch; }

void wakeLauncher() noexcept {
  if (Latch* target = shared->launcher) SetLatch(target);
}

void askToLookForDatabases() noexcept {
  shared->look_for_databases = true;
  wakeLauncher();
}

bool takeRequestToLookForDatabases() { return shared->look_for_databases.exchange(false); }

void askToVisitAgain() noexcept {
  shared->visit_again = true;
  askToLookForDatabases();
}

bool takeRequestToVisitAgain() { return shared->visit_again.exchange(false); }

void registerFill(const std::vector<Oid>& relations) {
  if (!isPreloaded()) return;
  const SharedLock lock;
  for (const Oid relation : relations) shared->fills.add(MyDatabaseId, relation);
  has_fills = true;
  ++shared->fill_generation;
}

void endFills() noexcept {
  if (!std::exchange(has_fills, false)) return;
  const SharedLock lock;
  shared->fills.removeOwn();
  ++shared->fill_generation;
}

std::uint64_t fillGeneration() { return shared->fill_generation; }

std::vector<Oid> relationsBeingFilledFrom() {
  std::vector<Oid> relations;
  const SharedLock lock;
  for (const Claim& fill : shared->fills.all()) {
    if (fill.database == MyDatabaseId) relations.push_back(fill.relation);
  }
  return relations;
}

void suspendWorkers(Oid database) {
  const SharedLock lock;
  shared->suspensions.add(database, InvalidOid);
  has_suspensions = true;
}

void endSuspensions() noexcept {
  if (!std::exchange(has_suspensions, false)) return;
  const SharedLock lock;
  shared->suspensions.removeOwn();
  wakeLauncher();
}

bool isSuspended(Oid database) {
  return std::ranges::count(shared->suspensions.all(), database, &Claim::database) > 0;
}

UnflushedCommits& unflushedCommits() noexcept { return shared->unflushed; }

}  // namespace kept::feed

// The launcher starts the workers that are asked for, starts again those that fail, and keeps their
// slots from filling the disk.
//
// Only a process in a database can tell whether it has kept views. So after a start or a promotion,
// each database gets a worker in turn, which leaves at once if it finds none.

#include <csignal>
#include <map>
#include <set>

#include "feed/sync/worker_slot.hpp"
#include "feed/wal/decoder.hpp"
#include "feed/wal/slot.hpp"
#include "feed/wal/wal_limit.hpp"
#include "pg/handles.hpp"
#include "pg/process/process.hpp"
#include "worker/worker.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_database.h"
#include "postmaster/bgwriter.h"
}

namespace kept::worker {

namespace {

constexpr Timestamp kShortestRestart = 100 * pg::kMillisecond;
constexpr Timestamp kLongestRestart = 30 * pg::kSecond;

// Whether each database takes connections.
std::map<Oid, bool> listDatabases() {
  std::map<Oid, bool> databases;
  pg::transact([&] {
    const pg::OpenRelation catalog(DatabaseRelationId, AccessShareLock);
    TableScanDesc scan = pg::call(table_beginscan_catalog, catalog.get(), 0, nullptr);
    const pg::Finally end([&] { table_endscan(scan); });
    while (HeapTuple row = pg::call(heap_getnext, scan, ForwardScanDirection)) {
      auto* database = pg::as<FormData_pg_database>(GETSTRUCT(row));
      if (!database_is_invalid_form(database)) databases[database->oid] = database->datallowconn;
    }
  });
  return databases;
}

class Launcher {
 public:
  [[noreturn]] void run() {
    feed::server().launcher = MyLatch;
    feed::server().look_for_databases = true;
    for (;;) {
      if (feed::server().visit_again.exchange(false)) known_.clear();
      if (feed::server().look_for_databases.exchange(false)) lookForDatabases();
      const bool near_limit = limitRetainedWal();
      visitNextDatabase();
      bool waiting = near_limit || !unvisited_.empty();
      for (feed::WorkerSlot& worker_slot : feed::workerSlots())
        waiting = !ensureProcess(worker_slot) || waiting;
      pg::sleepUntil(pg::clockNow() + (waiting ? 100 * pg::kMillisecond : pg::kSecond));
    }
  }

 private:
  struct Attempt {
    std::optional<pg::Task> child{};
    Timestamp not_before = 0;
    Timestamp pause = 0;      // after its last process was stopped
    std::uint64_t asked = 0;  // how often it had been by then
  };

  void lookForDatabases() {
    const std::map<Oid, bool> databases = listDatabases();
    std::erase_if(known_, [&](Oid database) { return !databases.contains(database); });
    for (const auto& [database, open] : databases) {
      if (open && known_.insert(database).second) unvisited_.push_back(database);
    }
    for (const feed::SlotState& slot : feed::ourSlots()) {
      if (known_.insert(slot.database).second) unvisited_.push_back(slot.database);
    }
  }

  void visitNextDatabase() {
    const auto starting = [](const feed::WorkerSlot& worker_slot) {
      return worker_slot.database != InvalidOid && worker_slot.phase <= feed::Phase::NoProcess;
    };
    if (unvisited_.empty() || std::ranges::count_if(feed::workerSlots(), starting) >= 2) return;
    if (feed::notifyWorker(unvisited_.back(), "", feed::Notice::Visit) != nullptr) unvisited_.pop_back();
  }

  // A worker that keeps failing is started ever more rarely, unless a session asks for it. The first
  // pause is also the time in which its slot can be dropped by hand.
  static bool isDue(const feed::WorkerSlot& worker_slot, Attempt& attempt) {
    const bool wanted = worker_slot.phase != feed::Phase::Stopped ||
                        worker_slot.notices + worker_slot.requested != attempt.asked;
    return pg::clockNow() >= attempt.not_before + (wanted ? 0 : attempt.pause);
  }

  static void noteEnd(const feed::WorkerSlot& worker_slot, Attempt& attempt) {
    const feed::SharedLock lock;
    attempt.child.reset();
    attempt.pause = worker_slot.error.front() == '\0'
                        ? pg::kSecond
                        : std::clamp(2 * attempt.pause, pg::kSecond, kLongestRestart);
    attempt.asked = worker_slot.notices + worker_slot.requested;
    attempt.not_before = worker_slot.phase == feed::Phase::Stopped ? pg::clockNow() : attempt.not_before;
  }

  // Answers whether nothing is left to do for the worker slot.
  bool ensureProcess(feed::WorkerSlot& worker_slot) {
    Attempt& attempt = attempts_[&worker_slot];
    const Oid database = worker_slot.database;
    if (attempt.child && !attempt.child->running()) noteEnd(worker_slot, attempt);
    if (database == InvalidOid) attempt.not_before = attempt.pause = 0;
    if (database == InvalidOid || worker_slot.pid != 0 || attempt.child) return true;
    if (!isDue(worker_slot, attempt)) return false;
    const bool exists = listDatabases().contains(database);
    std::string name;
    {
      const feed::SharedLock lock;
      if (feed::isSuspended(database)) return true;
      name = worker_slot.name.data();
      if (!exists) worker_slot.database = InvalidOid;
    }
    if (!exists) return true;
    attempt.not_before = pg::clockNow() + kShortestRestart;
    attempt.child = pg::Task::start(kWorkerTask, database, &worker_slot - feed::workerSlots().data(), name);
    if (!attempt.child && worker_slot.phase.exchange(feed::Phase::NoProcess) != feed::Phase::NoProcess) {
      pg::warn({ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
                "pg_kept could not start a worker for the database with OID " + std::to_string(database), "",
                "Raise max_worker_processes."});
    }
    return attempt.child.has_value();
  }

  // Answers whether a slot is to be looked at again soon.
  static bool limitRetainedWal() {
    constexpr Lsn kSecondsWorth = Lsn{1} << 30U;
    bool near = false;
    for (const feed::SlotState& slot : feed::ourSlots()) {
      const Lsn retained = slot.restart != 0 ? feed::insertPosition() - slot.restart : 0;
      const auto limit = feed::walLimitFor(retained);
      near = near || (limit && limit->by_disk && limit->bytes < retained + kSecondsWorth);
      if (!limit || retained <= limit->bytes) continue;
      const auto holds = [&](const feed::WorkerSlot& worker_slot) { return worker_slot.pid == slot.holder; };
      if (slot.holder != 0 && std::ranges::none_of(feed::workerSlots(), holds)) continue;
      pg::log("pg_kept gives up replication slot \"" + slot.name + "\", which retains more than " +
              (limit->by_disk ? "the disk has room for" : "kept.max_retained_wal") +
              "; its views will be recomputed");
      if (slot.holder != 0) kill(slot.holder, SIGTERM);
      const Timestamp deadline = pg::clockNow() + pg::kSecond;
      while (slot.holder != 0 && std::ranges::any_of(feed::workerSlots(), holds) && pg::clockNow() < deadline)
        pg::sleepUntil(pg::clockNow() + 10 * pg::kMillisecond);
      if (const auto failure = pg::tryTransaction([&] { feed::dropSlot(slot.name); }))
        pg::warn(failure->report());
      if (limit->by_disk) pg::call(RequestCheckpoint, CHECKPOINT_IMMEDIATE);  // which frees the space
    }
    return near;
  }

  std::set<Oid> known_;
  std::vector<Oid> unvisited_;
  std::map<const feed::WorkerSlot*, Attempt> attempts_;
};

void runLauncher(Datum /*argument*/) {
  pg::connectTask();
  Launcher().run();
}

}  // namespace

const pg::TaskKind kLauncherTask{"pg_kept launcher", runLauncher};

}  // namespace kept::worker

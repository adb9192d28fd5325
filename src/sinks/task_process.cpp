#include "sinks/task_process.hpp"

#include <csignal>

#include "pg/process/process.hpp"
#include "sinks/sink_task.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "postmaster/bgworker.h"
#include "storage/proc.h"

PGDLLEXPORT void kept_sink_task_main(Datum argument);
}

namespace kept::sinks {
namespace {

constexpr const char* kProcessType = "pg_kept courier";
constexpr std::uint16_t kLockSpace = 0x6B65;
constexpr Timestamp kBetweenStarts = 100 * pg::kMillisecond;
constexpr Timestamp kBetweenLooks = 2 * pg::kSecond;

// Answers whether the last time is long enough ago, and if so makes this the last time.
bool takeTurn(Timestamp& last, Timestamp interval) {
  const Timestamp now = GetCurrentTimestamp();
  if (now >= last && now < last + interval) return false;
  last = now;
  return true;
}

// Two processes can each start one. Only an advisory lock outlasts a rollback and still ends with the
// process, and this one is in a space that SQL cannot name.
bool becomeTheOnlySinkTask() {
  LOCKTAG tag;
  SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, kLockSpace);
  bool alone = false;
  pg::transact(
      [&] { alone = pg::call(LockAcquire, &tag, ExclusiveLock, true, true) != LOCKACQUIRE_NOT_AVAIL; });
  return alone;
}

PGPROC* findSinkTask(Oid database) {
  for (std::uint32_t i = 0; i < ProcGlobal->allProcCount; ++i) {
    PGPROC* process = &ProcGlobal->allProcs[i];
    if (process->databaseId != database || process->pid == 0 ||
        process->procgloballist != &ProcGlobal->bgworkerFreeProcs)
      continue;
    const char* type = GetBackgroundWorkerTypeByPid(process->pid);
    if (type != nullptr && strcmp(type, kProcessType) == 0) return process;
  }
  return nullptr;
}

// Runs after a commit, and so must not raise. If no process can be had, a later call tries again.
void wakeOrStart() {
  if (PGPROC* sink_task = findSinkTask(MyDatabaseId)) return SetLatch(&sink_task->procLatch);
  static Timestamp last_start = 0;
  if (!takeTurn(last_start, kBetweenStarts)) return;
  BackgroundWorker worker{};
  pg::describeChild(worker, "kept_sink_task_main", kProcessType, kProcessType, MyDatabaseId);
  RegisterDynamicBackgroundWorker(&worker, nullptr);
}

bool wanted_at_commit = false;

void onTransactionEnd(XactEvent event, void* /*argument*/) noexcept {
  const bool ended = event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT;
  if (ended && std::exchange(wanted_at_commit, false) && event != XACT_EVENT_ABORT) wakeOrStart();
}

}  // namespace

void callSinkTaskAtCommit() {
  static bool watching = false;
  if (!watching) pg::call(RegisterXactCallback, onTransactionEnd, nullptr);
  watching = true;
  wanted_at_commit = !IsBinaryUpgrade;
}

void superviseSinkTask() {
  static Timestamp last_look = 0;
  if (!takeTurn(last_look, kBetweenLooks) || findSinkTask(MyDatabaseId) != nullptr) return;
  pg::transact([] {
    if (sinkTaskIsNeeded()) callSinkTaskAtCommit();
  });
}

void stopSinkTask(Oid database) {
  const PGPROC* sink_task = findSinkTask(database);
  if (const int pid = sink_task != nullptr ? sink_task->pid : 0; pid != 0) kill(pid, SIGTERM);
}

}  // namespace kept::sinks

void kept_sink_task_main(Datum /*argument*/) {
  kept::pg::entry([] {
    kept::pg::connectChild();
    if (kept::sinks::becomeTheOnlySinkTask()) kept::sinks::runSinkTask();
  });
}

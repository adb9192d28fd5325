#include "pg/process/tasks.hpp"

#include <atomic>
#include <csignal>
#include <span>

#include "pg/process/shared_memory.hpp"

#include "pg/postgres.hpp"

extern "C" {
PGDLLEXPORT void kept_task_main(Datum argument);
}

namespace kept::pg {
namespace {

// The postmaster loaded the library, so a kind has the same address in every process.
struct Assignment {
  const TaskKind* kind;
  Oid database;
};

struct RunningTask {
  std::atomic<int> pid;  // none while the place is free
  std::atomic<Latch*> latch;
  std::atomic<const TaskKind*> kind;
  std::atomic<Oid> database;  // set last
};

std::span<RunningTask> pool;

Assignment ownAssignment() {
  Assignment own{};
  std::memcpy(&own, MyBgworkerEntry->bgw_extra, sizeof(own));
  return own;
}

BackgroundWorker describeTask(const Assignment& assignment) {
  BackgroundWorker worker{};
  worker.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
  worker.bgw_start_time = BgWorkerStart_RecoveryFinished;
  worker.bgw_restart_time = BGW_NEVER_RESTART;
  strlcpy(worker.bgw_library_name, "pg_kept", sizeof(worker.bgw_library_name));
  strlcpy(worker.bgw_function_name, "kept_task_main", sizeof(worker.bgw_function_name));
  strlcpy(worker.bgw_type, assignment.kind->type, sizeof(worker.bgw_type));
  strlcpy(worker.bgw_name, assignment.kind->type, sizeof(worker.bgw_name));
  std::memcpy(worker.bgw_extra, &assignment, sizeof(assignment));
  return worker;
}

RunningTask* findOther(const Assignment& wanted) {
  for (RunningTask& task : pool) {
    if (task.database == wanted.database && task.kind == wanted.kind && task.pid != MyProcPid) return &task;
  }
  return nullptr;
}

void leavePool(int /*code*/, Datum place) {
  pool[place].database = InvalidOid;
  pool[place].pid = 0;
}

// Two that start at once may each see the other, and both leave. Whoever needs one starts it again.
bool enterPool(const Assignment& own) {
  for (RunningTask& task : pool) {
    if (int free = 0; !task.pid.compare_exchange_strong(free, MyProcPid)) continue;
    call(on_shmem_exit, leavePool, &task - pool.data());
    task.latch = &MyProc->procLatch;
    task.kind = own.kind;
    task.database = own.database;
    return !own.kind->one_per_database || findOther(own) == nullptr;
  }
  return false;
}

}  // namespace

void reserveTaskPool() {
  reserveSharedMemory(
      {"pg_kept tasks", [] { return max_worker_processes * sizeof(RunningTask); },
       [](void* space, bool is_new) {
         pool = {static_cast<RunningTask*>(space), static_cast<std::size_t>(max_worker_processes)};
         if (is_new) std::uninitialized_value_construct(pool.begin(), pool.end());
       }});
}

Task::Task(BackgroundWorkerHandle* handle) : handle_(handle, pfree) {}

std::optional<Task> Task::start(const TaskKind& kind, Oid database, Datum argument, const std::string& name) {
  BackgroundWorker worker = describeTask({&kind, database});
  if (!name.empty()) strlcat(worker.bgw_name, (' ' + name).c_str(), sizeof(worker.bgw_name));
  // Databases of other encodings show it too.
  std::ranges::replace_if(
      worker.bgw_name, [](char letter) { return IS_HIGHBIT_SET(letter); }, '?');
  worker.bgw_main_arg = argument;
  worker.bgw_notify_pid = MyProcPid;
  BackgroundWorkerHandle* handle = nullptr;
  const InContext lasting(TopMemoryContext);
  return call(RegisterDynamicBackgroundWorker, &worker, &handle) ? std::optional(Task(handle)) : std::nullopt;
}

bool Task::running() const {
  pid_t pid = 0;
  return call(GetBackgroundWorkerPid, handle_.get(), &pid) != BGWH_STOPPED;
}

void Task::stop() const { TerminateBackgroundWorker(handle_.get()); }

void startWithServer(const TaskKind& kind) {
  BackgroundWorker worker = describeTask({&kind, InvalidOid});
  worker.bgw_restart_time = 1;
  if (!IsBinaryUpgrade) call(RegisterBackgroundWorker, &worker);
}

bool wakeTask(const TaskKind& kind) noexcept {
  const RunningTask* task = findOther({&kind, MyDatabaseId});
  if (task != nullptr) SetLatch(task->latch);
  return task != nullptr;
}

void startTask(const TaskKind& kind) noexcept {
  BackgroundWorker worker = describeTask({&kind, MyDatabaseId});
  if (!pool.empty()) RegisterDynamicBackgroundWorker(&worker, nullptr);
}

void stopTasks(Oid database) {
  for (const RunningTask& task : pool) {
    if (const int pid = task.pid; pid != 0 && task.database == database) kill(pid, SIGTERM);
  }
}

Oid taskDatabase() { return ownAssignment().database; }

}  // namespace kept::pg

void kept_task_main(Datum argument) {
  using namespace kept::pg;  // NOLINT(google-build-using-namespace)
  entry([&] {
    if (const Assignment own = ownAssignment(); enterPool(own)) own.kind->run(argument);
  });
}

#include "pg/process/tasks.hpp"

#include <csignal>

#include "pg/process/process.hpp"
#include "pg/process/task_table.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "replication/slot.h"

PGDLLEXPORT void kept_task_main(Datum argument);
}

namespace kept::pg {
namespace {

constexpr const char* kPoolName = "pg_kept tasks";
constexpr Timestamp kLinger = 10 * kMillisecond;  // in which one who has waited for it may write again
// A turn is some multiple of what it took to start.
constexpr Timestamp kTurnFactor = 4;
constexpr Timestamp kShortestTurn = 200 * kMillisecond;
constexpr Timestamp kLongestTurn = 3 * kSecond;

// What a new process is told. The launcher has no id.
struct Assignment {
  const TaskKind* kind;
  Oid database;
  std::size_t place;
  std::uint64_t id;
};

TaskTable* task_table = nullptr;
TaskEntry* own_entry = nullptr;
Timestamp turn_ends = 0;

// For every worker, and for the calls of some thousands of databases.
std::size_t taskCapacity() { return 2 * static_cast<std::size_t>(max_replication_slots) + 4096; }

TaskEntry* firstEntry() { return reinterpret_cast<TaskEntry*>(task_table + 1); }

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

void wakeDispatcher() {
  if (Latch* launcher = task_table->launcher) SetLatch(launcher);
}

void stopProcess(TaskEntry& entry) {
  entry.stopped = true;
  if (entry.stage == TaskEntry::Stage::Running) kill(entry.pid, SIGTERM);
}

void leavePool(int /*code*/, Datum /*unused*/) {
  const TaskLock lock;
  own_entry->stage = TaskEntry::Stage::Exiting;
  wakeDispatcher();
}

bool enterPool(const Assignment& own) {
  const TaskLock lock;
  TaskEntry& entry = firstEntry()[own.place];
  if (entry.id != own.id || entry.stopped) return false;
  call(on_shmem_exit, leavePool, Datum{0});
  own_entry = &entry;
  entry.stage = TaskEntry::Stage::Running;
  entry.pid = MyProcPid;
  entry.latch = &MyProc->procLatch;
  return true;
}

void runTask(Datum argument) {
  const Assignment own = ownAssignment();
  if (own.id != 0 && !enterPool(own)) return;
  own.kind->run(argument);
  const TaskLock lock;
  if (own_entry != nullptr) own_entry->finished = true;
}

}  // namespace

TaskTable& taskTable() { return *task_table; }

TaskLock::TaskLock() : SegmentLock(task_table->lock) {}

std::span<TaskEntry> TaskTable::entries() { return {firstEntry(), used}; }

TaskEntry* TaskTable::add(const TaskKind& kind, Oid database, Datum argument, Timestamp due) {
  const std::size_t place = std::ranges::find(entries(), 0U, &TaskEntry::id) - entries().begin();
  if (place == taskCapacity()) return nullptr;
  used = std::max(used, place + 1);
  return new (firstEntry() + place) TaskEntry{++last_id, &kind, database, argument, due, clockNow()};
}

void TaskTable::call(const TaskKind& kind, Oid database, Timestamp when, std::optional<Datum> argument) {
  const Timestamp due = std::max(when, clockNow());
  for (TaskEntry& entry : entries()) {
    if (!entry.is(&kind, database) || !entry.isWaiting()) continue;
    entry.due = std::min(entry.due, due);
    entry.argument = argument.value_or(entry.argument);
    return;
  }
  add(kind, database, argument.value_or(0), due);
}

bool TaskTable::hasChild(const TaskEntry& entry) {
  return std::ranges::any_of(
      entries(), [&](const TaskEntry& other) { return other.id != 0 && other.parent == entry.id; });
}

int TaskTable::heldByOthers() {
  return static_cast<int>(std::ranges::count_if(entries(), [&](const TaskEntry& entry) {
    return entry.hasProcess() ? entry.rank != Rank::Main || hasChild(entry)
                              : entry.id != 0 && entry.parent != 0;
  }));
}

int TaskTable::mostForOthers() { return std::max(max_workers - 2, 1); }

BackgroundWorkerHandle* registerProcess(const TaskEntry& entry) {
  BackgroundWorker worker =
      describeTask({entry.kind, entry.database, static_cast<std::size_t>(&entry - firstEntry()), entry.id});
  if (entry.name.front() != '\0') {
    strlcat(worker.bgw_name, " ", sizeof(worker.bgw_name));
    strlcat(worker.bgw_name, entry.name.data(), sizeof(worker.bgw_name));
  }
  // Databases of other encodings show it too.
  std::ranges::replace_if(
      worker.bgw_name, [](char letter) { return IS_HIGHBIT_SET(letter); }, '?');
  worker.bgw_main_arg = entry.argument;
  worker.bgw_notify_pid = MyProcPid;
  BackgroundWorkerHandle* handle = nullptr;
  const InContext lasting(TopMemoryContext);
  return call(RegisterDynamicBackgroundWorker, &worker, &handle) ? handle : nullptr;
}

int defaultMaxWorkers() { return std::max(2 * max_worker_processes / 3, kFewestProcesses); }

void reserveTaskPool() {
  reserveSharedMemory({kPoolName, [] { return sizeof(TaskTable) + taskCapacity() * sizeof(TaskEntry); },
                       [](void* space, bool is_new) {
                         task_table = static_cast<TaskTable*>(space);
                         if (is_new) new (space) TaskTable{lockOfSegment(kPoolName)};
                       }});
}

void startWithServer(const TaskKind& launcher) {
  BackgroundWorker worker = describeTask({&launcher, InvalidOid, 0, 0});
  worker.bgw_restart_time = 1;
  if (!IsBinaryUpgrade) call(RegisterBackgroundWorker, &worker);
}

std::optional<Task> Task::start(const TaskKind& kind, Oid database, Datum argument, const std::string& name,
                                Rank rank) {
  const TaskLock lock;
  TaskEntry* entry = task_table->add(kind, database, argument, clockNow());
  if (entry == nullptr) return std::nullopt;
  entry->rank = rank;
  strlcpy(entry->name.data(), name.c_str(), entry->name.size());
  entry->starter = MyProcPid;
  entry->starter_latch = own_entry != nullptr ? MyLatch : nullptr;  // the launcher knows anyway
  entry->parent = own_entry != nullptr ? own_entry->id : 0;
  if (entry->parent != 0 &&
      (task_table->heldByOthers() > TaskTable::mostForOthers() || task_table->longest_wait > kSecond)) {
    entry->id = 0;
    return std::nullopt;
  }
  wakeDispatcher();
  return Task(entry - firstEntry(), entry->id);
}

bool Task::running() const {
  const TaskLock lock;
  return firstEntry()[place_].id == id_;
}

bool Task::waiting() const {
  const TaskLock lock;
  return firstEntry()[place_].id == id_ && firstEntry()[place_].isWaiting();
}

void Task::stop() const {
  const TaskLock lock;
  TaskEntry& entry = firstEntry()[place_];
  if (entry.id != id_) return;
  stopProcess(entry);
  if (entry.isWaiting()) entry.id = 0;
}

void callTask(const TaskKind& kind, Timestamp when, std::optional<Datum> argument) noexcept {
  if (task_table == nullptr) return;
  const TaskLock lock;
  task_table->call(kind, MyDatabaseId, when, argument);
  int running = 0;
  for (const TaskEntry& entry : task_table->entries()) {
    if (!entry.is(&kind, MyDatabaseId) || entry.stage != TaskEntry::Stage::Running) continue;
    ++running;
    if (&entry != own_entry) SetLatch(entry.latch);
  }
  if (running < kind.most_per_database) wakeDispatcher();
}

bool hasTask(const TaskKind& kind) noexcept {
  if (task_table == nullptr) return false;
  const TaskLock lock;
  return std::ranges::any_of(task_table->entries(),
                             [&](const TaskEntry& entry) { return entry.is(&kind, MyDatabaseId); });
}

void stopTasks(Oid database) {
  const TaskLock lock;
  for (TaskEntry& entry : task_table->entries()) {
    if (entry.hasProcess() && entry.database == database) stopProcess(entry);
  }
}

bool mainTasksAreShutOut() { return task_table->shuts_out_main_tasks; }

bool isTask() { return own_entry != nullptr; }

Oid taskDatabase() { return ownAssignment().database; }

int taskStarter() { return own_entry->starter; }

void takeCalls() {
  const TaskLock lock;
  for (TaskEntry& entry : task_table->entries()) {
    if (entry.is(own_entry->kind, own_entry->database) && entry.isWaiting()) entry.id = 0;
  }
}

void offerProcess(bool has_worked) {
  const Timestamp now = clockNow();
  if (has_worked) own_entry->last_work = now;
  if (turn_ends != 0) return;
  turn_ends = now + std::clamp(kTurnFactor * (now - MyStartTimestamp), kShortestTurn, kLongestTurn);
  own_entry->offered = true;
  wakeDispatcher();
}

bool mustLeave(bool has_work) {
  if (own_entry->asked_at == 0) return false;
  const Timestamp now = clockNow();
  if (now < turn_ends && (has_work || now < own_entry->last_work + kLinger)) return false;
  const TaskLock lock;
  own_entry->leaving = own_entry->asked_at != 0 && !task_table->hasChild(*own_entry);
  return own_entry->leaving;
}

}  // namespace kept::pg

void kept_task_main(Datum argument) {
  kept::pg::entry([&] { kept::pg::runTask(argument); });
}

// The launcher's side of the pool. It alone starts processes, so it can count them.
//
// Tasks start in the order in which they fell due. None waits for ever, as each process either ends with its
// piece of work or is given up on request, and what a task may wait for, a main task, is always left one.
#include <map>
#include <memory>

#include "pg/process/process.hpp"
#include "pg/process/task_table.hpp"

#include "pg/postgres.hpp"

namespace kept::pg {
namespace {

// A task that has not answered by then is deep in its work, and another is asked too.
constexpr Timestamp kAnswerTime = 30 * kMillisecond;
constexpr Timestamp kAskAgain = 10 * kMillisecond;
constexpr Timestamp kLookAgain = 100 * kMillisecond;
constexpr Timestamp kRestartPause = kSecond;

std::map<std::uint64_t, std::shared_ptr<BackgroundWorkerHandle>> process_handles;  // by task

// A launcher that was started again has no handle for the tasks of the last one.
bool hasEnded(const TaskEntry& entry) {
  const auto handle = process_handles.find(entry.id);
  if (handle == process_handles.end()) return entry.stage != TaskEntry::Stage::Running;
  pid_t pid = 0;
  return call(GetBackgroundWorkerPid, handle->second.get(), &pid) == BGWH_STOPPED;
}

class Dispatcher {
 public:
  Dispatched run(FunctionRef<bool(Oid)> may_start) {
    for (TaskEntry& entry : table_.entries()) {
      if (entry.hasProcess() && hasEnded(entry)) reap(entry);
    }
    running_ = static_cast<int>(std::ranges::count_if(table_.entries(), &TaskEntry::hasProcess));
    // The setting may have been lowered.
    for (int excess = running_ - (max_workers - 1); excess > 0; --excess) needs_.push_back(Need::AnyProcess);
    Timestamp longest_wait = 0;
    bool main_task_waits = false;
    for (TaskEntry* entry : queue(may_start)) {
      if (tryToStart(*entry)) continue;
      longest_wait = std::max(longest_wait, now_ - entry->due);
      main_task_waits = main_task_waits || entry->rank == Rank::Main;
    }
    const auto makes_room = [](const TaskEntry& entry) {
      return entry.hasProcess() && (entry.rank == Rank::Main || entry.offered);
    };
    table_.longest_wait = longest_wait;
    table_.shuts_out_main_tasks = main_task_waits && std::ranges::none_of(table_.entries(), makes_room);
    result_.no_process = refused_ && running_ == 0;
    askForRoom();
    return result_;
  }

 private:
  enum class Need { AnyProcess, OthersProcess };

  void reap(TaskEntry& entry) {
    process_handles.erase(std::exchange(entry.id, 0));
    if (entry.starter_latch != nullptr) SetLatch(entry.starter_latch);
    result_.any_ended = true;
    if (entry.finished) return;
    result_.any_failed = true;
    if (entry.kind->restarts) table_.call(*entry.kind, entry.database, now_ + kRestartPause, 0);
  }

  [[nodiscard]] bool hasEnoughOfItsKind(const TaskEntry& entry) const {
    const auto same = [&](const TaskEntry& other) {
      return other.hasProcess() && other.is(entry.kind, entry.database);
    };
    const int most = entry.kind->most_per_database;
    return most != 0 && std::ranges::count_if(table_.entries(), same) >= most;
  }

  std::vector<TaskEntry*> queue(FunctionRef<bool(Oid)> may_start) {
    std::vector<TaskEntry*> due;
    for (TaskEntry& entry : table_.entries()) {
      if (!entry.isWaiting()) continue;
      if (entry.due > now_) {
        result_.again_at = std::min(result_.again_at, entry.due);
      } else if (!hasEnoughOfItsKind(entry) && may_start(entry.database)) {
        due.push_back(&entry);
      }
    }
    std::ranges::sort(due, {}, [](const TaskEntry* entry) { return std::pair(entry->due, entry->id); });
    return due;
  }

  // A task's child was counted among the others when it was asked for.
  bool tryToStart(TaskEntry& entry) {
    const bool allowed =
        entry.rank == Rank::Main || entry.parent != 0 || table_.heldByOthers() < TaskTable::mostForOthers();
    if (allowed && !refused_ && running_ < max_workers - 1) {
      if (BackgroundWorkerHandle* handle = registerProcess(entry)) {
        process_handles[entry.id].reset(handle, pfree);
        entry.stage = TaskEntry::Stage::Starting;
        ++running_;
        return true;
      }
      refused_ = true;
    }
    needs_.push_back(allowed ? Need::AnyProcess : Need::OthersProcess);
    return false;
  }

  // Those that are on their way out come first, and then the longest idle.
  [[nodiscard]] std::vector<TaskEntry*> candidates() const {
    std::multimap<Timestamp, TaskEntry*> sorted;
    for (TaskEntry& entry : table_.entries()) {
      if (!entry.hasProcess()) continue;
      if (entry.leaving || entry.stage == TaskEntry::Stage::Exiting) {
        sorted.emplace(-2, &entry);
      } else if (entry.offered && !table_.hasChild(entry)) {
        sorted.emplace(entry.asked_at != 0 ? -1 : entry.last_work.load(), &entry);
      }
    }
    std::vector<TaskEntry*> found;
    for (const auto& [order, entry] : sorted) found.push_back(entry);
    return found;
  }

  void askForRoom() {
    std::vector<TaskEntry*> unasked = candidates();
    if (!needs_.empty())
      result_.again_at = std::min(result_.again_at, now_ + (unasked.empty() ? kLookAgain : kAskAgain));
    for (const Need need : needs_) {
      bool met = false;
      std::erase_if(unasked, [&](TaskEntry* entry) {
        if (met || (need == Need::OthersProcess && entry->rank == Rank::Main)) return false;
        met = ask(*entry);
        return true;
      });
    }
    for (TaskEntry* entry : unasked) entry->asked_at = 0;
  }

  // Answers whether its process can be counted on.
  bool ask(TaskEntry& entry) const {
    if (entry.leaving || entry.stage == TaskEntry::Stage::Exiting) return true;
    if (entry.asked_at == 0) entry.asked_at = now_;
    SetLatch(entry.latch);
    return now_ < entry.asked_at + kAnswerTime;
  }

  TaskTable& table_ = taskTable();
  const Timestamp now_ = clockNow();
  Dispatched result_{DT_NOEND, false, false, false};
  int running_ = 0;
  bool refused_ = false;  // by the server
  std::vector<Need> needs_;
};

}  // namespace

Dispatched dispatchTasks(FunctionRef<bool(Oid)> may_start) {
  const TaskLock lock;
  taskTable().launcher = MyLatch;
  return Dispatcher().run(may_start);
}

void forgetTasks(FunctionRef<bool(Oid)> is_gone, Timestamp as_of) {
  const TaskLock lock;
  for (TaskEntry& entry : taskTable().entries()) {
    if (entry.isWaiting() && entry.made_at < as_of && is_gone(entry.database)) entry.id = 0;
  }
}

}  // namespace kept::pg

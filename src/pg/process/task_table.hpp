// The pool's shared memory, for tasks.cpp and dispatcher.cpp.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "pg/process/shared_memory.hpp"
#include "pg/process/tasks.hpp"
#include "pg/scoped.hpp"

struct BackgroundWorkerHandle;
struct Latch;
struct LWLock;

namespace kept::pg {

struct TaskEntry {
  enum class Stage { Waiting, Starting, Running, Exiting };

  std::uint64_t id = 0;            // none while the place is free
  const TaskKind* kind = nullptr;  // the postmaster loaded the library, so every process has it here
  Oid database = 0;
  Datum argument = 0;
  Timestamp due = 0;  // its place in the queue
  Timestamp made_at = 0;
  Rank rank = Rank::Other;
  std::array<char, 64> name{};
  int starter = 0;
  Latch* starter_latch = nullptr;
  std::uint64_t parent = 0;  // the starter, if that is a task

  Stage stage = Stage::Waiting;
  int pid = 0;
  Latch* latch = nullptr;
  bool stopped = false;
  bool finished = false;
  bool leaving = false;

  // These need no lock.
  std::atomic<bool> offered = false;
  std::atomic<Timestamp> last_work = 0;
  std::atomic<Timestamp> asked_at = 0;  // to leave

  [[nodiscard]] bool hasProcess() const { return id != 0 && stage != Stage::Waiting; }
  [[nodiscard]] bool isWaiting() const { return id != 0 && stage == Stage::Waiting; }
  [[nodiscard]] bool is(const TaskKind* wanted, Oid in) const {
    return id != 0 && kind == wanted && database == in;
  }
};

struct TaskTable {
  LWLock* lock = nullptr;
  std::atomic<Latch*> launcher = nullptr;
  std::atomic<bool> shuts_out_main_tasks = false;
  std::atomic<Timestamp> longest_wait = 0;
  std::uint64_t last_id = 0;
  std::size_t used = 0;

  // All of these need TaskLock.
  std::span<TaskEntry> entries();
  TaskEntry* add(const TaskKind& kind, Oid database, Datum argument, Timestamp due);
  void call(const TaskKind& kind, Oid database, Timestamp when, std::optional<Datum> argument);
  [[nodiscard]] bool hasChild(const TaskEntry& entry);
  // The processes that main tasks cannot take turns with, and how many of them there may be.
  [[nodiscard]] int heldByOthers();
  [[nodiscard]] static int mostForOthers();
};
TaskTable& taskTable();

struct TaskLock : SegmentLock {
  TaskLock();
};

// Null if the server has no process to spare.
BackgroundWorkerHandle* registerProcess(const TaskEntry& entry);

}  // namespace kept::pg

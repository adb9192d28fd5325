// The one pool of background processes, of which there are at most kept.max_workers. Any process can ask for
// a task. It waits in a queue until the launcher starts it, and the launcher asks running tasks to make room.
#pragma once

#include <optional>
#include <string>

#include "algebra/function_ref.hpp"
#include "pg/fwd.hpp"

namespace kept::pg {

inline constexpr int kFewestProcesses = 2;  // the launcher, and one for all else
inline int max_workers = kFewestProcesses;
int defaultMaxWorkers();

struct TaskKind {
  const char* type;             // its backend_type
  void (*run)(Datum argument);  // begins with `connectTask`
  int most_per_database = 0;    // at once, for a kind that `callTask` starts
  bool restarts = false;        // if its process fails or is terminated
};

// When the library is preloaded. Without that no task starts.
void reserveTaskPool();
void startWithServer(const TaskKind& launcher);

// Other tasks may wait for a database's main one, so together they leave it a process.
enum class Rank { Main, Other };

// A task that this process asked for. It sets this one's latch when it ends.
class Task {
 public:
  // Nothing if the queue is full. A task that asks keeps its own process meanwhile, and so is also refused
  // if the two would hold up the others.
  static std::optional<Task> start(const TaskKind& kind, Oid database, Datum argument,
                                   const std::string& name = "", Rank rank = Rank::Other);

  [[nodiscard]] bool running() const;  // or yet to start
  [[nodiscard]] bool waiting() const;
  void stop() const;

 private:
  Task(std::size_t place, std::uint64_t id) : place_(place), id_(id) {}

  std::size_t place_;
  std::uint64_t id_;
};

// Has a task of this database look for work at that time or before, starting one if need be. Calls that wait
// are merged. These never raise.
void callTask(const TaskKind& kind, Timestamp when = 0,
              std::optional<Datum> argument = std::nullopt) noexcept;
bool hasTask(const TaskKind& kind) noexcept;  // running or called

void stopTasks(Oid database);  // those that have a process

// Whether a main task waits that can have no process before another task has ended.
bool mainTasksAreShutOut();

// For a task's own process.
bool isTask();
Oid taskDatabase();
int taskStarter();  // a pid
void takeCalls();   // before it looks for work
// Between two pieces of work. From now on it may be asked to leave, the longest idle first.
void offerProcess(bool has_worked);
// If so, it must see to its next start and end. One that has work keeps its process for a turn.
bool mustLeave(bool has_work);

// dispatcher.cpp, for the launcher.
struct Dispatched {
  Timestamp again_at;
  bool any_ended;
  bool any_failed;  // as a task of a database that is gone does
  bool no_process;  // the server has none to spare, and there is no task to take turns with
};
Dispatched dispatchTasks(FunctionRef<bool(Oid database)> may_start);
void forgetTasks(FunctionRef<bool(Oid database)> is_gone, Timestamp as_of);

}  // namespace kept::pg

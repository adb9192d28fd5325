// The one pool of background tasks. Any process can start one, and find or stop those of a database.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "pg/fwd.hpp"

struct BackgroundWorkerHandle;

namespace kept::pg {

struct TaskKind {
  const char* type;             // its backend_type
  void (*run)(Datum argument);  // begins with `connectTask`
  bool one_per_database = false;
};

// When the library is preloaded. Without that no task starts.
void reserveTaskPool();

// A task that this process started. It sets this one's latch when it starts and when it ends.
class Task {
 public:
  // Nothing if the server has no process to spare.
  static std::optional<Task> start(const TaskKind& kind, Oid database, Datum argument,
                                   const std::string& name = "");

  [[nodiscard]] bool running() const;
  void stop() const;

 private:
  explicit Task(BackgroundWorkerHandle* handle);

  std::shared_ptr<BackgroundWorkerHandle> handle_;
};

// When the library is preloaded: a task in no database, which the postmaster keeps running.
void startWithServer(const TaskKind& kind);

// For a kind of which a database has one. These never raise.
bool wakeTask(const TaskKind& kind) noexcept;  // answers whether it is running
void startTask(const TaskKind& kind) noexcept;

void stopTasks(Oid database);

Oid taskDatabase();  // that this process was started for

}  // namespace kept::pg

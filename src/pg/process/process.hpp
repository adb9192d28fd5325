// What the extension's background processes have in common.
#pragma once

#include <optional>
#include <string>

#include "pg/error.hpp"

struct BackgroundWorker;
struct BackgroundWorkerHandle;

namespace kept::pg {

inline constexpr Timestamp kMillisecond = 1000;
inline constexpr Timestamp kSecond = 1000 * kMillisecond;
Timestamp clockNow();

void describeChild(BackgroundWorker& worker, const char* entry, const char* type, const char* title,
                   Oid database) noexcept;

// A process that this one started. It sets this one's latch when it starts and when it ends.
class Child {
 public:
  // Nothing if the server has no process to spare. `entry` names an exported function.
  static std::optional<Child> start(const char* entry, const std::string& type, const std::string& title,
                                    Datum argument, Oid database);
  [[nodiscard]] bool running() const;
  void stop() const;

 private:
  explicit Child(BackgroundWorkerHandle* handle);
  std::shared_ptr<BackgroundWorkerHandle> handle_;
};

Oid childDatabase();  // that this process was started for
// Sets up a process that Child started, connected to its database, in which a wait for a lock fails.
void connectChild();

// Until the latch is set or the time is up, then takes in signals. Answers whether it was set.
bool sleepUntil(Timestamp deadline);
void reportActivity(const std::string& what);  // empty for idle

// Each runs `body` in a transaction that has an active snapshot.
[[nodiscard]] std::optional<Error> tryTransact(FunctionRef<void()> body);
void transact(FunctionRef<void()> body);

}  // namespace kept::pg

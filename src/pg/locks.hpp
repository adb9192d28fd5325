// Waiting for locks without harm to those who hold or want them.
#pragma once

#include <vector>

#include "algebra/function_ref.hpp"
#include "pg/fwd.hpp"
#include "pg/scoped.hpp"

namespace kept::pg {

struct Lock {
  Oid relation;
  int mode;
};
using Locks = std::vector<Lock>;

Locks locksOn(const std::vector<Oid>& relations, int mode);

// Takes all of them, and never deadlocks with one who takes them in another order. lock_timeout limits
// the whole wait.
void lockTogether(const Locks& locks);

// Whether an application's transaction that has read the relations may go on to write them.
enum class Readers { OnlyRead, MayWrite };

// Runs `change`, which locks the relations in the mode that it is given, and then takes AccessExclusiveLock
// on them. If readers are in the way of that, the change is rolled back and made again later.
// A change that has long work to do before it locks them calls `prepared` after that.
using LockingChange = FunctionRef<void(int mode, FunctionRef<void()> prepared)>;
void changeAndLockOut(const std::vector<Oid>& relations, Readers readers, LockingChange change);

// The other transactions that now hold a lock in conflict with `mode`.
struct Locker {
  int process;
  std::uint32_t transaction;

  [[nodiscard]] bool hasEnded() const;
  void awaitEnd() const;
};
std::vector<Locker> lockersOf(Oid relation, int mode);

// Until the transactions that now hold a lock in conflict with `mode` have ended. It holds up no one.
void outwaitLockers(Oid relation, int mode);

// Sets for a scope how long a lock is waited for; zero is for ever.
[[nodiscard]] Scoped<int> lockPatience(int milliseconds);

}  // namespace kept::pg

// Locking one relation after another would deadlock with a reader that takes them in another order,
// and PostgreSQL might fail the reader. So an attempt that does not get them all soon gives them all
// back, well before any waiter looks for a deadlock. That also lets through the readers that have
// queued behind it. The next attempt starts with the relation that was busy, and is more patient.
#include "declare/exclusive.hpp"

#include <chrono>

#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "storage/proc.h"
}

namespace kept::declare {
namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;

constexpr Milliseconds kFirstPatience{50};
constexpr Milliseconds kLongestPatience{3'600'000};

void lockBefore(Oid relation, Clock::time_point limit) {
  if (pg::call(ConditionalLockRelationOid, relation, AccessExclusiveLock)) return;
  const auto left = std::max(std::chrono::ceil<Milliseconds>(limit - Clock::now()), Milliseconds{1});
  const pg::WithSettings limited(pg::Settings{{"lock_timeout", std::to_string(left.count())}});
  pg::call(LockRelationOid, relation, AccessExclusiveLock);
}

}  // namespace

void shutOutReaders(std::vector<Oid> relations) {
  const Clock::time_point deadline =
      LockTimeout > 0 ? Clock::now() + Milliseconds{LockTimeout} : Clock::time_point::max();
  const Milliseconds safe{DeadlockTimeout / 2};
  for (Milliseconds patience = kFirstPatience;; patience = std::min(patience * 2, kLongestPatience)) {
    auto next = relations.begin();
    const auto failure = pg::trySubtransaction([&] {
      const Clock::time_point start = Clock::now();
      for (; next != relations.end(); ++next) {
        // While it holds none of them, it cannot be what a reader waits for in a circle.
        lockBefore(*next, std::min(deadline, start + (next == relations.begin() ? patience
                                                                                : std::min(patience, safe))));
      }
    });
    if (!failure) return;
    if (failure->code() != ERRCODE_LOCK_NOT_AVAILABLE) throw pg::Error(*failure);
    if (Clock::now() >= deadline) {
      pg::raise({ERRCODE_LOCK_NOT_AVAILABLE, "canceling statement due to lock timeout",
                 "Another transaction is using " + pg::quotedRelationName(*next) + "."});
    }
    std::rotate(relations.begin(), next, next + 1);
  }
}

}  // namespace kept::declare

#include "maintain/worker/rebuilder.hpp"

#include "maintain/fill.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "storage/latch.h"
#include "utils/timeout.h"

PGDLLEXPORT void kept_rebuilder_main(Datum argument);
}

namespace kept::maintain {
namespace {

constexpr int kMostRebuilders = 2;

volatile sig_atomic_t timer_expired = 0;
Timestamp rebuilders_unavailable_until = 0;
std::vector<Child> started_rebuilders;

TimeoutId timerId() {
  static const TimeoutId id = RegisterTimeout(USER_TIMEOUT, [] {
    timer_expired = 1;
    QueryCancelPending = 1;
    InterruptPending = 1;
  });
  return id;
}

// It waits for the view's lock while it holds no other, and for nothing after that.
void rebuild(Oid view) {
  {
    const LockPatience patient(0);
    pg::call(LockRelationOid, view, ExclusiveLock);
  }
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration || declaration->maintain != catalog::Maintain::Async) return;
  Progress progress = readProgress(view).value_or(Progress{});
  if (progress.state == State::Paused || progress.state == State::Unpopulated) return;
  reportActivity("recomputing " + pg::qualifiedRelationName(view));
  const auto before = std::make_shared<feed::Version>(feed::Version::of(pg::call(GetTransactionSnapshot)));
  Progress rebuilt = progress;
  const Timestamp start = clockNow();
  const auto error = pg::trySubtransaction([&] { fill(view, *declaration, rebuilt, Refresh::Existing); });
  if (error && error->transient()) return;
  if (error) {
    progress.state = State::Error;
    progress.error = error->report();
    progress.recompute_time = clockNow() - start;
    progress.version = before;  // so that only later changes make it try again
    return announceProgress(view, progress);
  }
  rebuilt.state = progress.state == State::Ready ? State::Ready : State::Hydrating;
  ++rebuilt.recomputes;
  announceProgress(view, rebuilt);
}

}  // namespace

RebuildTimer::RebuildTimer(bool armed) : armed_(armed) {
  timer_expired = 0;
  if (armed_) enable_timeout_after(timerId(), kSlowRebuild / kMillisecond);
}

RebuildTimer::~RebuildTimer() {
  if (!armed_) return;
  disable_timeout(timerId(), false);
  if (timer_expired != 0) QueryCancelPending = 0;
  if (!unwinding_) timer_expired = 0;
}

bool RebuildTimer::expired() { return std::exchange(timer_expired, 0) != 0; }

bool rebuildersAvailable() { return clockNow() >= rebuilders_unavailable_until; }

void startRebuilders(const std::vector<Member*>& members, Ticket ticket) {
  auto running =
      std::ranges::count_if(members, [](const Member* member) { return member->rebuilder.has_value(); });
  for (Member* member : members) {
    if (!member->wants_rebuilder || member->rebuilder || running >= kMostRebuilders) continue;
    member->rebuilder = Child::start("kept_rebuilder_main", "pg_kept rebuilder", "pg_kept rebuilder",
                                     member->view, MyDatabaseId);
    member->rebuilder_ticket = member->rebuilder ? ticket : 0;
    if (!member->rebuilder && running == 0) rebuilders_unavailable_until = clockNow() + 5 * kSecond;
    if (!member->rebuilder) continue;
    ++running;
    ++member->setbacks;  // until it is seen to have written
    std::erase_if(started_rebuilders, [](const Child& child) { return !child.running(); });
    started_rebuilders.push_back(*member->rebuilder);
  }
}

bool reapRebuilders(const std::vector<Member*>& members) {
  bool any = false;
  for (Member* member : members) {
    if (!member->rebuilder || member->rebuilder->running()) continue;
    member->rebuilder.reset();
    any = true;
  }
  return any;
}

void stopRebuilders() {
  for (const Child& child : started_rebuilders) child.stop();
}

}  // namespace kept::maintain

void kept_rebuilder_main(Datum argument) {
  using namespace kept::maintain;  // NOLINT(google-build-using-namespace)
  kept::pg::entry([&] {
    connectChild();
    transact([&] { rebuild(DatumGetObjectId(argument)); });
    reportActivity("");
  });
}

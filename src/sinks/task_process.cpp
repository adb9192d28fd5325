#include "sinks/task_process.hpp"

#include "pg/process/process.hpp"
#include "sinks/sink_task.hpp"

#include "pg/postgres.hpp"

namespace kept::sinks {
namespace {

constexpr pg::TaskKind kSinkTask{"pg_kept courier",
                                 [](Datum /*argument*/) {
                                   pg::connectTask();
                                   runSinkTask();
                                 },
                                 true};
constexpr Timestamp kBetweenStarts = 100 * pg::kMillisecond;
constexpr Timestamp kBetweenLooks = 2 * pg::kSecond;

// Answers whether the last time is long enough ago, and if so makes this the last time.
bool takeTurn(Timestamp& last, Timestamp interval) {
  const Timestamp now = GetCurrentTimestamp();
  if (now >= last && now < last + interval) return false;
  last = now;
  return true;
}

// Runs after a commit, and so must not raise. If no process can be had, a later call tries again.
void wakeOrStart() {
  static Timestamp last_start = 0;
  if (!pg::wakeTask(kSinkTask) && takeTurn(last_start, kBetweenStarts)) pg::startTask(kSinkTask);
}

bool wanted_at_commit = false;

void onTransactionEnd(XactEvent event, void* /*argument*/) noexcept {
  const bool ended = event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT;
  if (ended && std::exchange(wanted_at_commit, false) && event != XACT_EVENT_ABORT) wakeOrStart();
}

}  // namespace

void callSinkTaskAtCommit() {
  static bool watching = false;
  if (!watching) pg::call(RegisterXactCallback, onTransactionEnd, nullptr);
  watching = true;
  wanted_at_commit = !IsBinaryUpgrade;
}

void superviseSinkTask() {
  static Timestamp last_look = 0;
  if (!takeTurn(last_look, kBetweenLooks) || pg::wakeTask(kSinkTask)) return;
  pg::transact([] {
    if (sinkTaskIsNeeded()) callSinkTaskAtCommit();
  });
}

}  // namespace kept::sinks

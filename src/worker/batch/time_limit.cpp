#include "worker/batch/time_limit.hpp"

#include <utility>

#include "pg/postgres.hpp"

extern "C" {
#include "utils/timeout.h"
}

namespace kept::worker {
namespace {

constexpr int kCheckMilliseconds = 50;

TimeLimit* armed_alarm = nullptr;
volatile sig_atomic_t alarm_rang = 0;
std::optional<TimeoutId> alarm_timer;

}  // namespace

void TimeLimit::check() {
  if (alarm_rang != 0 || !armed_alarm->should_stop_()) return;
  alarm_rang = 1;
  QueryCancelPending = 1;
  InterruptPending = 1;
}

TimeLimit::TimeLimit(Timestamp patience, FunctionRef<bool()> should_stop) : should_stop_(should_stop) {
  if (!alarm_timer) alarm_timer = pg::call(RegisterTimeout, USER_TIMEOUT, check);
  alarm_rang = 0;
  armed_alarm = this;
  enable_timeout_every(*alarm_timer, pg::clockNow() + patience, kCheckMilliseconds);
}

TimeLimit::~TimeLimit() {
  if (alarm_timer) pg::cleanUp([] { disable_timeout(*alarm_timer, false); });
  armed_alarm = nullptr;
  if (alarm_rang != 0) QueryCancelPending = 0;
  if (!unwinding_) alarm_rang = 0;
}

bool TimeLimit::rang() { return std::exchange(alarm_rang, 0) != 0; }

}  // namespace kept::worker

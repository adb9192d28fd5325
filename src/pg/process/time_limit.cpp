#include "pg/process/time_limit.hpp"

#include <atomic>
#include <utility>

#include "pg/postgres.hpp"

extern "C" {
#include "utils/timeout.h"
}

namespace kept::pg {
namespace {

constexpr int kCheckMilliseconds = 50;

TimeLimit* volatile armed_alarm = nullptr;  // the innermost
volatile sig_atomic_t alarm_rang = 0;
std::optional<TimeoutId> alarm_timer;

}  // namespace

void TimeLimit::check() {
  for (const TimeLimit* limit = armed_alarm; limit != nullptr && alarm_rang == 0; limit = limit->outer_) {
    if (GetCurrentTimestamp() < limit->start_ || !limit->should_stop_()) continue;
    alarm_rang = 1;
    QueryCancelPending = 1;
    InterruptPending = 1;
  }
}

TimeLimit::TimeLimit(Timestamp patience, FunctionRef<bool()> should_stop)
    : outer_(armed_alarm), start_(clockNow() + patience), should_stop_(should_stop) {
  if (!alarm_timer) alarm_timer = call(RegisterTimeout, USER_TIMEOUT, check);
  if (outer_ == nullptr) alarm_rang = 0;
  std::atomic_signal_fence(std::memory_order_release);
  armed_alarm = this;
  enable_timeout_every(*alarm_timer, outer_ != nullptr ? std::min(start_, outer_->start_) : start_,
                       kCheckMilliseconds);
}

TimeLimit::~TimeLimit() {
  if (alarm_timer && outer_ == nullptr) cleanUp([] { disable_timeout(*alarm_timer, false); });
  armed_alarm = outer_;
  if (alarm_rang != 0) QueryCancelPending = 0;
  if (!unwinding_) alarm_rang = 0;
}

bool TimeLimit::rang() { return std::exchange(alarm_rang, 0) != 0; }

}  // namespace kept::pg

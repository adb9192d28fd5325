// Cuts a view's turn short when it has taken long, and others have to wait for it.
#pragma once

#include "pg/process/process.hpp"

namespace kept::worker {

inline constexpr Timestamp kLongTurn = 400 * pg::kMillisecond;

class OverrunAlarm {
 public:
  // From `patience` on it keeps asking `should_stop`, in a signal handler, and cancels the work in its scope
  // on the first yes.
  OverrunAlarm(Timestamp patience, FunctionRef<bool()> should_stop);
  ~OverrunAlarm();
  OverrunAlarm(const OverrunAlarm&) = delete;
  OverrunAlarm& operator=(const OverrunAlarm&) = delete;

  static bool rang();  // asked once, after an error

 private:
  static void check();

  FunctionRef<bool()> should_stop_;
  pg::Unwinding unwinding_;
};

}  // namespace kept::worker

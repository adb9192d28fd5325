// Cuts a view's work short when it has taken long, and others have to wait for it.
#pragma once

#include "pg/process/process.hpp"

namespace kept::worker {

class TimeLimit : boost::noncopyable {
 public:
  // From `patience` on it keeps asking `should_stop`, in a signal handler, and cancels the work in its scope
  // on the first yes.
  TimeLimit(Timestamp patience, FunctionRef<bool()> should_stop);
  ~TimeLimit();

  static bool rang();  // asked once, after an error

 private:
  static void check();

  FunctionRef<bool()> should_stop_;
  pg::Unwinding unwinding_;
};

}  // namespace kept::worker

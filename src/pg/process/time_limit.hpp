// Cuts work short when it has taken too long. One limit may be set within another.
#pragma once

#include "pg/process/process.hpp"

namespace kept::pg {

class TimeLimit : boost::noncopyable {
 public:
  // From `patience` on it keeps asking `should_stop`, in a signal handler, and cancels the work in its scope
  // on the first yes.
  TimeLimit(Timestamp patience, FunctionRef<bool()> should_stop);
  ~TimeLimit();

  static bool rang();  // asked once, after an error

 private:
  static void check();

  TimeLimit* outer_;
  Timestamp start_;
  FunctionRef<bool()> should_stop_;
  Unwinding unwinding_;
};

}  // namespace kept::pg

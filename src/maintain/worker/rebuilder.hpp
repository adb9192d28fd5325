// A recompute that takes long runs in a process of its own, so that the worker's other views go on.
#pragma once

#include "maintain/worker/member.hpp"

namespace kept::maintain {

inline constexpr Timestamp kSlowRebuild = 400 * kMillisecond;

// Cancels the work in its scope if that turns out to be slow.
class RebuildTimer {
 public:
  explicit RebuildTimer(bool armed);
  ~RebuildTimer();
  RebuildTimer(const RebuildTimer&) = delete;
  RebuildTimer& operator=(const RebuildTimer&) = delete;

  static bool expired();  // asked once, after an error

 private:
  bool armed_;
  pg::Unwinding unwinding_;
};

// False for a while after one could not be started.
bool rebuildersAvailable();

// Starts the rebuilders that are wanted. All that was committed before `ticket` will be in their rows.
void startRebuilders(const std::vector<Member*>& members, Ticket ticket);
// Answers whether any has ended.
bool reapRebuilders(const std::vector<Member*>& members);
// They must not outlive their worker: one would keep DROP DATABASE waiting.
void stopRebuilders();

}  // namespace kept::maintain

// What a batch does with a view, as a pure function of what is known of it.
//
// Three facts are costly, or take locks. `decide` asks for each only when the answer turns on it.
#pragma once

#include <cstdint>
#include <optional>

namespace kept::worker {

using Microseconds = std::int64_t;

enum class Status {
  Stopped,       // paused or unpopulated
  WithTask,      // a recompute task has it
  Unloaded,      // its program must be loaded anew
  Uncompilable,  // that has failed
  Failed,
  Hydrating,
  Ready,
};

// The worst of the worker's views that it reads.
enum class Upstream { InStep, Held, Stopped };

struct Facts {
  Status status = Status::Ready;
  Upstream upstream = Upstream::InStep;
  Microseconds now = 0;
  Microseconds max_lag = 0;
  Microseconds not_before = 0;
  bool urged = false;   // someone is waiting for it
  bool barred = false;  // it must not be written for the moment

  std::optional<Microseconds> behind_since{};  // zero if it misses nothing
  std::optional<bool> locked{};
  std::optional<bool> for_task{};  // it is slow, and a task may take it
};

enum class Decision {
  // Find this out, and ask again.
  FindChanges,
  TakeLocks,
  EstimateCost,

  Idle,
  Apply,
  Gather,
  AwaitUpstream,
  AwaitProgram,
  AwaitLock,
  AwaitTask,
  StartTask,
  AwaitCure,
  Suspend,
};

Decision decide(const Facts& facts);

// What a final decision means for the view's version.
enum class Action {
  Idle,   // nothing concerns it, so it is at the batch's version as it stands
  Apply,  // it is brought to the batch's version
  Hold,   // it stays at its own version, and the backlog keeps what it misses
  Park,   // it is not maintained for now, and nothing is kept for it
};

Action actionOf(Decision decision);

// When to look again at a view that is held. One that is blocked is tried ever more rarely.
Microseconds nextLook(const Facts& facts, Microseconds blocked_since);

}  // namespace kept::worker

#include "worker/batch/scheduler.hpp"

#include <algorithm>

namespace kept::worker {

Decision decide(const Facts& facts) {
  if (facts.status == Status::Stopped || facts.upstream == Upstream::Stopped) return Decision::Suspend;
  if (facts.status == Status::WithTask) return Decision::AwaitTask;
  if (facts.status == Status::Unloaded) return Decision::AwaitProgram;
  if (facts.status == Status::Uncompilable) return Decision::AwaitCure;

  if (!facts.behind_since) return Decision::FindChanges;
  if (facts.upstream == Upstream::Held) return Decision::AwaitUpstream;
  if (*facts.behind_since == 0) return facts.status == Status::Failed ? Decision::AwaitCure : Decision::Idle;
  const bool gathering = facts.status == Status::Ready && facts.now < *facts.behind_since + facts.max_lag;
  if (!facts.urged && (gathering || facts.now < facts.not_before)) return Decision::Gather;

  if (facts.barred) return Decision::AwaitLock;
  if (!facts.locked) return Decision::TakeLocks;
  if (!*facts.locked) return Decision::AwaitLock;

  if (!facts.for_task) return Decision::EstimateCost;
  return *facts.for_task ? Decision::StartTask : Decision::Apply;
}

Action actionOf(Decision decision) {
  if (decision == Decision::Idle) return Action::Idle;
  if (decision == Decision::Apply) return Action::Apply;
  return decision == Decision::AwaitCure || decision == Decision::Suspend ? Action::Park : Action::Hold;
}

Microseconds nextLook(const Facts& facts, Microseconds blocked_since) {
  constexpr Microseconds kSoonest = 1'000;
  constexpr Microseconds kLatest = 100'000;
  const Microseconds ripe = std::max(facts.not_before, facts.behind_since.value_or(0) + facts.max_lag);
  if (ripe > facts.now && !facts.urged) return ripe;
  return facts.now +
         (blocked_since == 0 ? kLatest : std::clamp((facts.now - blocked_since) / 4, kSoonest, kLatest));
}

}  // namespace kept::worker

#include "worker/batch/scheduler.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace kept::worker {
namespace {

constexpr Microseconds kNow = 10'000'000;

Facts due() {
  return {.now = kNow, .max_lag = 1'000, .behind_since = kNow - 1'000, .locked = true, .for_task = false};
}

Decision decideIf(void (*change)(Facts&)) {
  Facts facts = due();
  change(facts);
  return decide(facts);
}

Facts randomFacts(std::mt19937& random) {
  const auto time = [&] { return kNow - 2 + static_cast<int>(random() % 5); };
  return {.status = static_cast<Status>(random() % 7),
          .upstream = static_cast<Upstream>(random() % 3),
          .now = kNow,
          .max_lag = static_cast<int>(random() % 3),
          .not_before = time(),
          .urged = random() % 2 == 0,
          .barred = random() % 4 == 0,
          .behind_since = random() % 4 == 0 ? 0 : time(),
          .locked = random() % 4 != 0,
          .for_task = random() % 2 == 0};
}

TEST(Scheduler, AViewGathersChangesForItsLagUnlessSomeoneWaits) {
  Facts facts = due();
  EXPECT_EQ(decide(facts), Decision::Apply);
  facts.max_lag += 1;
  EXPECT_EQ(decide(facts), Decision::Gather);
  EXPECT_EQ(nextLook(facts, 0), kNow + 1);
  facts.urged = true;
  EXPECT_EQ(decide(facts), Decision::Apply);
}

TEST(Scheduler, AFirstFillDoesNotWaitForTheLag) {
  EXPECT_EQ(decideIf([](Facts& facts) { facts.status = Status::Hydrating, facts.max_lag = kNow; }),
            Decision::Apply);
}

TEST(Scheduler, AFailedViewIsRetriedOnlyAfterAChangeAndAPause) {
  Facts facts = due();
  facts.status = Status::Failed;
  EXPECT_EQ(decide(facts), Decision::Apply);
  facts.not_before = kNow + 1;
  EXPECT_EQ(decide(facts), Decision::Gather);
  facts.behind_since = 0;
  EXPECT_EQ(decide(facts), Decision::AwaitCure);
}

TEST(Scheduler, AViewNeverPassesOneThatItReads) {
  EXPECT_EQ(decideIf([](Facts& facts) { facts.upstream = Upstream::Held, facts.behind_since = 0; }),
            Decision::AwaitUpstream);
  EXPECT_EQ(decideIf([](Facts& facts) { facts.upstream = Upstream::Stopped, facts.urged = true; }),
            Decision::Suspend);
}

TEST(Scheduler, ABlockedViewIsTriedEverMoreRarelyButNeverGivenUp) {
  const auto pause = [](Microseconds blocked_for) { return nextLook(due(), kNow - blocked_for) - kNow; };
  EXPECT_EQ(pause(0), 1'000);
  EXPECT_EQ(pause(40'000), 10'000);
  EXPECT_EQ(pause(9'000'000), 100'000);
}

TEST(Scheduler, NoStateLosesAChangeOrWritesWithoutLocks) {
  std::mt19937 random(1);
  std::set<Decision> seen;
  for (int i = 0; i < 20'000; ++i) {
    const Facts facts = randomFacts(random);
    const Decision decision = *seen.insert(decide(facts)).first;
    const Action action = actionOf(decision);
    const bool writes = action == Action::Apply || decision == Decision::StartTask;
    ASSERT_TRUE(!writes || (*facts.locked && !facts.barred && facts.upstream == Upstream::InStep)) << i;
    ASSERT_TRUE(action != Action::Idle || (facts.behind_since == 0 && facts.upstream == Upstream::InStep))
        << i;
    const bool healthy = facts.status == Status::Ready && facts.upstream != Upstream::Stopped;
    ASSERT_TRUE(action != Action::Park || !healthy) << i;
    ASSERT_GT(nextLook(facts, kNow - 1), kNow) << i;
  }
  EXPECT_EQ(seen.size(), 10U);
}

TEST(Scheduler, FactsAreAskedForOnceAndLocksOnlyForWork) {
  std::mt19937 random(2);
  for (int i = 0; i < 20'000; ++i) {
    const Facts all = randomFacts(random);
    Facts known = all;
    known.behind_since.reset(), known.locked.reset(), known.for_task.reset();
    if (decide(known) == Decision::FindChanges) known.behind_since = all.behind_since;
    if (decide(known) == Decision::TakeLocks) known.locked = all.locked;
    if (decide(known) == Decision::EstimateCost) known.for_task = all.for_task;
    const Decision decision = decide(known);
    ASSERT_EQ(decision, decide(all)) << i;
    ASSERT_EQ(known.locked == true, decision == Decision::Apply || decision == Decision::StartTask) << i;
  }
}

}  // namespace
}  // namespace kept::worker

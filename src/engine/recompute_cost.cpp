#include "engine/recompute_cost.hpp"

#include <ctime>

#include "pg/process/time_limit.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {
namespace {

// It leaves out waiting, for a lock or for a busy machine, which a recompute would have to do too.
Timestamp processorTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * pg::kSecond + time.tv_nsec / 1000;
}

}  // namespace

bool outweighsSources(const Program& program, double changed_rows, double about_to_go) {
  constexpr double kSmallestRecomputedChange = 100000;
  return recompute_when_cheaper && changed_rows >= kSmallestRecomputedChange &&
         changed_rows > estimatedRows(program.leaves()) - about_to_go;
}

void runWhileCheaper(Program& program, const catalog::Progress& progress, FunctionRef<void()> rules) {
  constexpr Timestamp kLeastTime = 300 * pg::kMillisecond;
  if (!recompute_when_cheaper || !program.recomputedParts().empty()) return rules();
  // The sources may have grown since the last recompute, and none is faster than these rates. It may also
  // have been a first fill, which had no stored rows to compare with.
  const auto by_size = static_cast<Timestamp>(0.2 * program.plans.sourceRows());
  const Timestamp recomputing = std::max(progress.recompute_time, by_size) + progress.rows;
  // A step of the time is meant to read every row. That takes longer than a first fill, though less than a
  // recompute that compares its rows with the stored ones.
  constexpr int kStepFactor = 10;
  const bool steps = program.schedule().stepsBetween(progress.clock, progress.last_refreshed);
  const Timestamp cost = recomputing * (steps ? kStepFactor : 1);
  // After one batch has given way, the next is likely to.
  const Timestamp limit = std::max(kLeastTime, progress.failed_batches > 0 && !steps ? cost * 3 / 10 : cost);

  // Planning and the refill of a reserve do not count: each serves many batches, and a recompute would only
  // throw it away.
  Timestamp last = 0;
  Timestamp spent = 0;
  const auto is_over = [&] {
    const Timestamp before = std::exchange(last, processorTime());
    if (before != 0 && !program.plans.isInSeldomWork()) spent += last - before;
    return spent > limit;
  };
  try {
    const pg::TimeLimit alarm(50 * pg::kMillisecond, is_over);
    rules();
  } catch (const pg::Error& error) {
    if (spent <= limit || error.code() != ERRCODE_QUERY_CANCELED || !pg::TimeLimit::rang()) throw;
    // With this code, no row is searched for that might be to blame.
    pg::raise({ERRCODE_STATEMENT_TOO_COMPLEX, "its rules take longer than a recompute"});
  }
}

}  // namespace kept::engine

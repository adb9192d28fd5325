#include "maintain/update/succession.hpp"

#include "maintain/immediate/captured.hpp"
#include "maintain/lifecycle.hpp"
#include "maintain/waiting.hpp"
#include "maintain/worker/assignment.hpp"
#include "maintain/worker/process.hpp"
#include "partitions/dependencies/inputs.hpp"
#include "partitions/staleness/baseline.hpp"
#include "pg/locks.hpp"
#include "pg/write_hook.hpp"
#include "query/expand.hpp"
#include "store/state_relation.hpp"
#include "store/view_rows.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {
namespace {

using catalog::Maintain;

constexpr Timestamp kLongestWaitForReplacement = 10 * kSecond;
constexpr Timestamp kBriefCatchUp = 5 * kMillisecond;
constexpr int kMostCatchUps = 8;

}  // namespace

// The worker retains the sources' changes from here on, and the checkpoint gives a version that is later.
Succession::Succession(Oid target, Oid replacement)
    : target_(target),
      replacement_(replacement),
      maintain_(catalog::requireDeclaration(replacement).maintain),
      possible_(maintain_ == catalog::requireDeclaration(target).maintain && !pg::isWriting() &&
                !immediate::anyCaptured()) {
  if (!possible_ || maintain_ != Maintain::Async) return;
  registerFill(progressOf(replacement).leaves);
  possible_ = replacementCatchesUp(true);
  if (possible_) checkpoint_ = readCheckpoint(assignWorkers()[replacement]);
}

bool Succession::replacementCatchesUp(bool checkpointed) const {
  return maintain_ != Maintain::Async ||
         viewCatchesUp(replacement_, kLongestWaitForReplacement, checkpointed);
}

bool Succession::bothAreKept() const {
  const State state = progressOf(target_).state;
  return progressOf(replacement_).state == State::Ready &&
         (state == State::Ready || state == State::Hydrating);
}

void Succession::compare() {
  difference_.emplace(target_, replacement_);
  for (int round = 0; round < kMostCatchUps; ++round) {
    const Timestamp start = clockNow();
    difference_->catchUp();
    if (clockNow() - start < kBriefCatchUp) break;
  }
}

// The target is stopped first, and the replacement then passes it. Or the target could go back in time.
void Succession::lock(int mode) {
  if (difference_ && maintain_ == Maintain::Async) {
    if (!replacementCatchesUp(false)) difference_.reset();  // most of the way, while the target still moves
    pg::lockTogether({{target_, mode}});
    if (difference_ && !replacementCatchesUp(false)) difference_.reset();
  }
  lockToChange({target_, replacement_}, mode, query::storedQuery(replacement_), maintain_);
}

void Succession::prepare(int mode) {
  if (possible_ && bothAreKept()) compare();
  lock(mode);
  if (difference_ && !bothAreKept()) difference_.reset();
  if (difference_) difference_->catchUp();
}

// What is known of a 'manual' view's staleness holds only for the same targets.
bool Succession::serves(const Program& program) const {
  const auto same_targets = [&] {
    return partitions::Inputs(target_).signature() == partitions::Inputs(replacement_).signature();
  };
  return difference_ && program.declaration.maintain == maintain_ &&
         (maintain_ != Maintain::Manual || same_targets()) &&
         program.signature().hash == progressOf(replacement_).signature &&
         store::statesOf(replacement_).size() == program.stateCount();
}

Update Succession::takeOver(Program& program, Progress& progress) {
  const Progress given = progressOf(replacement_);
  const bool in_step = checkpoint_ && checkpoint_->speaksFor(replacement_, given);
  progress.version = in_step ? checkpoint_->version : given.version;
  progress.lsn = in_step ? checkpoint_->lsn : given.lsn;
  progress.clock = in_step ? checkpoint_->clock : given.clock;
  progress.rows = given.rows;
  progress.recompute_time = given.recompute_time;
  noteProgram(program, given.stateless, progress);
  store::moveStates(replacement_, target_);
  if (maintain_ == Maintain::Manual) partitions::copyBaseline(replacement_, target_);

  const std::shared_ptr<store::RowBag> change = difference_ ? difference_->rows() : nullptr;
  difference_.reset();
  if (!change || change->size() == 0) return {nullptr, true};
  const store::Locator& locator = program.locator();
  store::ViewRows(target_, program.format(), store::Audience::Dependents).apply(*change, locator);
  return {change, true};
}

}  // namespace kept::maintain

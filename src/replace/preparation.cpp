#include "replace/preparation.hpp"

#include "catalog/assignment.hpp"
#include "feed/sync/waiting.hpp"
#include "immediate/capture/captured.hpp"
#include "manual/baseline.hpp"
#include "pg/hooks/writes.hpp"
#include "pg/names.hpp"
#include "pg/process/process.hpp"
#include "sinks/sinks.hpp"
#include "stats/statistics.hpp"
#include "store/state/state_relation.hpp"
#include "view/lifecycle.hpp"

#include "pg/postgres.hpp"

namespace kept::replace {
namespace {

using catalog::Maintain;

constexpr Timestamp kLongestWaitForSource = 10 * pg::kSecond;
constexpr Timestamp kBriefCatchUp = 5 * pg::kMillisecond;

bool isRedefined(Oid view) {
  const catalog::Declaration declaration = catalog::requireDeclaration(view);
  const catalog::Progress progress = catalog::progressOf(view);
  bool same = false;
  const auto error = pg::tryAside(
      [&] { same = engine::Program::load(view, declaration)->signature().hash == progress.signature; });
  pg::raiseIfCancelled(error);
  return !same;
}

// What is known of a 'manual' view's staleness holds only for the same targets.
bool hasSameTargets(Oid view, const stats::Layout& layout) {
  const stats::LayoutPtr own = stats::layoutOf(view);
  return std::ranges::equal(own->partition, layout.partition, [&](std::size_t left, std::size_t right) {
    return own->fields[left].signature == layout.fields[right].signature;
  });
}

void announceDelay(Oid view) {
  pg::notice({.message = "computing materialized view " + pg::quotedRelationName(view) +
                         " while its maintenance waits",
              .detail = "The rows of its new query could not be kept current until then."});
}

}  // namespace

// The worker retains the sources' changes from here on, and the checkpoint gives a version that is later.
Preparation::Preparation(Oid target, Oid replacement)
    : target_(target), replacement_(replacement), widening_(target) {
  if (!OidIsValid(replacement) || pg::isWriting() || immediate::anyCaptured()) return;
  replacement_caught_up_ = !catalog::requireDeclaration(replacement).maintain.hasWorker();
  if (replacement_caught_up_) return;
  feed::registerFill(catalog::progressOf(replacement).leaves);
  replacement_caught_up_ = feed::viewCatchesUp(replacement, kLongestWaitForSource, true);
  if (replacement_caught_up_) checkpoint_ = catalog::readCheckpoint(catalog::assignWorkers()[replacement]);
}

bool Preparation::replacementIsKept() const {
  const catalog::Progress progress = catalog::progressOf(replacement_);
  return progress.state == catalog::State::Ready && progress.signature == next_->signature().hash &&
         store::statesOf(replacement_).size() == next_->storage.stateCount();
}

bool Preparation::replacementServes(const stats::Layout& layout) const {
  if (!replacement_caught_up_ || !feed::isHeap(replacement_)) return false;
  const Maintain maintain = catalog::requireDeclaration(replacement_).maintain;
  return maintain == next_->declaration.maintain && replacementIsKept() &&
         (maintain.followsChanges() || hasSameTargets(replacement_, layout));
}

std::unique_ptr<engine::Program> Preparation::compile(const NewDefinition& definition) const {
  const pg::AsRole as_owner(pg::relationOwner(target_), definition.declaration.settings);
  return std::make_unique<engine::Program>(target_, definition.query, definition.declaration,
                                           pg::relationName(target_));
}

void Preparation::findSource(const NewDefinition& definition) {
  difference_.reset();
  measurement_.reset();
  shadow_.reset();
  next_ = compile(definition);
  const Oid owner = next_->owner;
  const stats::LayoutPtr layout = stats::layoutFor(definition.declaration, definition.columns, owner);
  if (!replacementServes(*layout)) shadow_.emplace(*next_, definition, layout);
  prepareLocator();
  if (!stats::hasUnstoredStatistics(definition.declaration) && !stats::hasStatistics(target_, *layout))
    measurement_.emplace(layout, owner);
  difference_.emplace(target_, shadow_ ? InvalidOid : replacement_,
                      shadow_ ? shadow_->takeRows() : std::make_shared<RowBag>(next_->format()),
                      measurement_ ? &*measurement_ : nullptr);
}

// Building one stops no maintenance. Only a 'manual' view can lack it, and one whose row types have changed
// since it was last written waits for a recompute.
void Preparation::prepareLocator() {
  const store::Locator& present = next_->storage.ensureLocator();
  if (outdated_locator_ || !next_->storage.locatorHashesRows() || !isRedefined(target_)) return;
  outdated_locator_ = present;
  store::createLocatorLike(target_, present);
}

void Preparation::catchUp() {
  for (KeyPrebuild& key : keys_) key.catchUp();
  widening_.catchUp();
  if (!difference_) return;
  const bool is_worked = !shadow_ && next_->declaration.maintain.hasWorker();
  const bool caught_up = shadow_
                             ? shadow_->catchUp(*difference_->rows())
                             : !is_worked || feed::viewCatchesUp(replacement_, kLongestWaitForSource, false);
  caught_up ? difference_->catchUp() : difference_.reset();
}

// Each pass has what was written during the one before.
void Preparation::narrowTheGap() {
  for (Timestamp before = DT_NOEND;;) {
    const Timestamp start = pg::clockNow();
    catchUp();
    const Timestamp took = pg::clockNow() - start;
    if (took < kBriefCatchUp || took > std::exchange(before, took) / 2) return;
  }
}

void Preparation::prepare(const NewDefinition& definition) {
  before_ = catalog::requireDeclaration(target_);
  if (!pg::isPopulated(target_) || !feed::isHeap(target_)) return;
  for (const catalog::DeclaredKey& key : definition.declaration.keys) {
    if (KeyPrebuild::isNeeded(target_, key)) keys_.emplace_back(target_, key);
  }
  findSource(definition);
  widening_.prepare(definition.columns);
  narrowTheGap();
}

// With the target's writers stopped. Its source then passes it, or the target could go back in time.
void Preparation::finishPreparing(const NewDefinition& definition, const pg::Attempt& attempt) {
  catchUp();
  const bool overtaken = (!shadow_ && !(difference_ && replacementIsKept())) ||
                         compile(definition)->signature().hash != next_->signature().hash;
  if (overtaken) attempt.start_over();
  const bool computes_again = overtaken || !difference_;
  if (computes_again) {
    announceDelay(target_);
    replacement_caught_up_ = false;
    findSource(definition);
  }
  for (KeyPrebuild& key : keys_) key.settle();
  // What was redone has written WAL. Reading it now spares the watches that under the exclusive lock.
  if (computes_again && next_->declaration.maintain.isKeptByWriters()) catchUp();
  for (KeyPrebuild& key : keys_) key.catchUp();
}

void Preparation::prepareAndLock(const NewDefinition& definition, const pg::Attempt& attempt) {
  prepare(definition);
  attempt.prepared();
  const int mode = attempt.mode;
  const Maintain maintain = definition.declaration.maintain;
  const std::vector<Oid> both =
      OidIsValid(replacement_) ? std::vector{target_, replacement_} : std::vector{target_};
  if (next_) {
    std::ranges::for_each(both, store::dislodgeVacuum);
    narrowTheGap();
    if (!difference_ && !shadow_) attempt.start_over();
    view::lockToChange(maintain.hasWorker() ? std::vector{target_} : both,
                       mode == ExclusiveLock ? ShareLock : mode, definition.query, maintain);
    finishPreparing(definition, attempt);
  }
  view::lockToChange(both, mode, definition.query, maintain);
  if (!difference_ || shadow_) return;
  if (replacementIsKept()) return difference_->catchUp();
  attempt.start_over();
  difference_.reset();
}

catalog::Progress Preparation::progressOfSource() const {
  if (shadow_) return shadow_->progress();
  catalog::Progress given = catalog::progressOf(replacement_);
  if (checkpoint_ && checkpoint_->speaksFor(replacement_, given))
    std::tie(given.version, given.lsn, given.clock) =
        std::tie(checkpoint_->version, checkpoint_->lsn, checkpoint_->clock);
  return given;
}

// Of the rows that the target has so far. Writing the difference then updates them.
void Preparation::adoptStatistics(const engine::Program& program) {
  if (measurement_) stats::storeStatistics(target_, measurement_->statistics());
  if (stats::hasUnstoredStatistics(program.declaration)) stats::eraseStatistics(target_);
  if (program.declaration.maintain.followsChanges()) return;
  manual::replaceBaseline(target_, shadow_ ? shadow_->baseline() : manual::readBaseline(replacement_));
}

bool Preparation::takeOver(engine::Program& program, view::Writer& writer) {
  if (outdated_locator_) store::dropLocator(target_, *outdated_locator_);
  const std::shared_ptr<RowBag> change = difference_ ? difference_->rows() : nullptr;
  difference_.reset();
  // Making a trigger that was missing has waited for further writers.
  const bool may_lag = shadow_ && program.declaration.maintain.isKeptByWriters();
  if (!change || program.signature().hash != next_->signature().hash ||
      (may_lag && !shadow_->catchUp(*change))) {
    store::dropStates(target_, store::kSpareStates);
    if (next_) announceDelay(target_);
    return false;
  }
  const catalog::Progress given = progressOfSource();
  writer.setVersion(given.version, given.lsn, pg::clockNow());
  view::noteProgram(program, given.stateless, writer.progress);
  shadow_ ? store::moveStates(target_, store::kSpareStates, target_)
          : store::moveStates(replacement_, 0, target_);
  adoptStatistics(program);

  writer.apply(change, shadow_ ? view::Cause::NewQuery : view::Cause::Replacement);
  std::tie(writer.progress.clock, writer.progress.rows, writer.progress.recompute_time) =
      std::tie(given.clock, given.rows, given.recompute_time);
  return true;
}

// The sinks come first, while the planner may still use a new key's index.
void Preparation::finish() {
  sinks::columnsTaken(target_, before_, widening_);
  for (KeyPrebuild& key : keys_) key.finish();
}

}  // namespace kept::replace

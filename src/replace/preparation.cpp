#include "replace/preparation.hpp"

#include "catalog/assignment.hpp"
#include "feed/sync/waiting.hpp"
#include "immediate/capture/captured.hpp"
#include "manual/baseline.hpp"
#include "pg/hooks/writes.hpp"
#include "pg/names.hpp"
#include "pg/process/process.hpp"
#include "sinks/sinks.hpp"
#include "stats/unstored.hpp"
#include "store/state/state_relation.hpp"
#include "store/view_rows.hpp"
#include "view/lifecycle.hpp"

#include "pg/postgres.hpp"

namespace kept::replace {
namespace {

using catalog::Maintain;

constexpr Timestamp kLongestWaitForHeir = 10 * pg::kSecond;
constexpr Timestamp kBriefCatchUp = 5 * pg::kMillisecond;

bool isRedefined(Oid view) {
  const catalog::Declaration declaration = catalog::requireDeclaration(view);
  const catalog::Progress progress = catalog::progressOf(view);
  bool same = false;
  const auto error = pg::tryAside(
      [&] { same = engine::Program::load(view, declaration)->signature().hash == progress.signature; });
  if (error && error->cancels()) throw pg::Error(*error);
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
Succession::Succession(Oid target, Oid replacement)
    : target_(target), replacement_(replacement), widening_(target) {
  if (!OidIsValid(replacement) || pg::isWriting() || immediate::anyCaptured()) return;
  replacement_caught_up_ = catalog::requireDeclaration(replacement).maintain != Maintain::Async;
  if (replacement_caught_up_) return;
  feed::registerFill(catalog::progressOf(replacement).leaves);
  replacement_caught_up_ = feed::viewCatchesUp(replacement, kLongestWaitForHeir, true);
  if (replacement_caught_up_) checkpoint_ = catalog::readCheckpoint(catalog::assignWorkers()[replacement]);
}

bool Succession::replacementIsKept() const {
  const catalog::Progress progress = catalog::progressOf(replacement_);
  return progress.state == catalog::State::Ready && progress.signature == next_->signature().hash &&
         store::statesOf(replacement_).size() == next_->stateCount();
}

bool Succession::replacementServes(const stats::Layout& layout) const {
  if (!replacement_caught_up_ || !feed::isHeap(replacement_)) return false;
  const Maintain maintain = catalog::requireDeclaration(replacement_).maintain;
  return maintain == next_->declaration.maintain && replacementIsKept() &&
         (maintain != Maintain::Manual || hasSameTargets(replacement_, layout));
}

std::unique_ptr<engine::Program> Succession::compile(const Successor& successor) const {
  const pg::AsRole as_owner(pg::relationOwner(target_), successor.declaration.settings);
  return std::make_unique<engine::Program>(target_, successor.query, successor.declaration,
                                           pg::relationName(target_));
}

void Succession::findHeir(const Successor& successor) {
  difference_.reset();
  measurement_.reset();
  stand_in_.reset();
  next_ = compile(successor);
  const Oid owner = next_->owner;
  const stats::LayoutPtr layout = stats::layoutFor(successor.declaration, successor.columns, owner);
  if (!replacementServes(*layout)) stand_in_.emplace(*next_, successor, layout);
  prepareLocator();
  if (!stats::hasUnstoredStatistics(successor.declaration) && !stats::hasStatistics(target_, *layout))
    measurement_.emplace(layout, owner);
  difference_.emplace(target_, stand_in_ ? InvalidOid : replacement_,
                      stand_in_ ? stand_in_->takeRows() : std::make_shared<RowBag>(next_->format()),
                      measurement_ ? &*measurement_ : nullptr);
}

// Building one stops no maintenance. Only a 'manual' view can lack it, and one whose row types have changed
// since it was last written waits for a recompute.
void Succession::prepareLocator() {
  const store::Locator& present = next_->locator();
  if (outdated_locator_ || !next_->locatorHashesRows() || !isRedefined(target_)) return;
  outdated_locator_ = present;
  store::createLocatorLike(target_, present);
}

void Succession::catchUp() {
  for (KeyGroundwork& key : keys_) key.catchUp();
  widening_.catchUp();
  if (!difference_) return;
  const bool is_worked = !stand_in_ && next_->declaration.maintain == Maintain::Async;
  const bool caught_up = stand_in_
                             ? stand_in_->catchUp(*difference_->rows())
                             : !is_worked || feed::viewCatchesUp(replacement_, kLongestWaitForHeir, false);
  caught_up ? difference_->catchUp() : difference_.reset();
}

// Each round has what was written during the one before.
void Succession::narrowTheGap() {
  for (Timestamp before = DT_NOEND;;) {
    const Timestamp start = pg::clockNow();
    catchUp();
    const Timestamp took = pg::clockNow() - start;
    if (took < kBriefCatchUp || took > std::exchange(before, took) / 2) return;
  }
}

void Succession::prepare(const Successor& successor) {
  before_ = catalog::requireDeclaration(target_);
  if (!pg::isPopulated(target_) || !feed::isHeap(target_)) return;
  for (const catalog::DeclaredKey& key : successor.declaration.keys) {
    if (KeyGroundwork::isNeeded(target_, key)) keys_.emplace_back(target_, key);
  }
  findHeir(successor);
  widening_.prepare(successor.columns);
  narrowTheGap();
}

// With the target's writers stopped. Its heir then passes it, or the target could go back in time.
void Succession::finishPreparing(const Successor& successor, const pg::Attempt& attempt) {
  catchUp();
  const bool overtaken = (!stand_in_ && !(difference_ && replacementIsKept())) ||
                         compile(successor)->signature().hash != next_->signature().hash;
  if (overtaken) attempt.start_over();
  const bool computes_again = overtaken || !difference_;
  if (computes_again) {
    announceDelay(target_);
    replacement_caught_up_ = false;
    findHeir(successor);
  }
  for (KeyGroundwork& key : keys_) key.settle();
  // What was redone has written WAL. Reading it now spares the watches that under the exclusive lock.
  if (computes_again && next_->declaration.maintain == Maintain::Immediate) catchUp();
  for (KeyGroundwork& key : keys_) key.catchUp();
}

void Succession::prepareAndLock(const Successor& successor, const pg::Attempt& attempt) {
  prepare(successor);
  attempt.prepared();
  const int mode = attempt.mode;
  const Maintain maintain = successor.declaration.maintain;
  const std::vector<Oid> both =
      OidIsValid(replacement_) ? std::vector{target_, replacement_} : std::vector{target_};
  if (next_) {
    std::ranges::for_each(both, store::dislodgeVacuum);
    narrowTheGap();
    if (!difference_ && !stand_in_) attempt.start_over();
    view::lockToChange(maintain == Maintain::Async ? std::vector{target_} : both,
                       mode == ExclusiveLock ? ShareLock : mode, successor.query, maintain);
    finishPreparing(successor, attempt);
  }
  view::lockToChange(both, mode, successor.query, maintain);
  if (!difference_ || stand_in_) return;
  if (replacementIsKept()) return difference_->catchUp();
  attempt.start_over();
  difference_.reset();
}

catalog::Progress Succession::progressOfHeir() const {
  if (stand_in_) return stand_in_->progress();
  catalog::Progress given = catalog::progressOf(replacement_);
  if (checkpoint_ && checkpoint_->speaksFor(replacement_, given))
    std::tie(given.version, given.lsn, given.clock) =
        std::tie(checkpoint_->version, checkpoint_->lsn, checkpoint_->clock);
  return given;
}

// Of the rows that the target has so far. Writing the difference then updates them.
void Succession::adoptStatistics(const engine::Program& program) {
  if (measurement_) stats::storeStatistics(target_, measurement_->statistics());
  if (stats::hasUnstoredStatistics(program.declaration)) stats::eraseStatistics(target_);
  if (program.declaration.maintain != Maintain::Manual) return manual::eraseBaseline(target_);
  manual::replaceBaseline(target_, stand_in_ ? stand_in_->baseline() : manual::readBaseline(replacement_));
}

std::optional<view::Update> Succession::takeOver(engine::Program& program, catalog::Progress& progress) {
  if (outdated_locator_) store::dropLocator(target_, *outdated_locator_);
  const std::shared_ptr<RowBag> change = difference_ ? difference_->rows() : nullptr;
  difference_.reset();
  // Making a trigger that was missing has waited for further writers.
  const bool may_lag = stand_in_ && program.declaration.maintain == Maintain::Immediate;
  if (!change || program.signature().hash != next_->signature().hash ||
      (may_lag && !stand_in_->catchUp(*change))) {
    store::dropStates(target_, store::kSpareStates);
    if (next_) announceDelay(target_);
    return std::nullopt;
  }
  const catalog::Progress given = progressOfHeir();
  std::tie(progress.version, progress.lsn, progress.clock, progress.rows, progress.recompute_time) =
      std::tie(given.version, given.lsn, given.clock, given.rows, given.recompute_time);
  progress.recomputes += stand_in_ ? 1 : 0;
  view::noteProgram(program, given.stateless, progress);
  stand_in_ ? store::moveStates(target_, store::kSpareStates, target_)
            : store::moveStates(replacement_, 0, target_);
  adoptStatistics(program);

  const bool differs = change->size() > 0;
  if (differs) {
    const store::Locator& locator = program.locator();
    store::ViewRows(target_, program.format(), store::Audience::Dependents).apply(*change, locator);
  }
  return view::Update{differs ? change : nullptr, true};
}

// The sinks come first, while the planner may still use a new key's index.
void Succession::finish() {
  sinks::columnsTaken(target_, before_, widening_);
  for (KeyGroundwork& key : keys_) key.finish();
}

}  // namespace kept::replace

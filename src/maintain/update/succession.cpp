#include "maintain/update/succession.hpp"

#include "catalog/key_trust.hpp"
#include "maintain/immediate/captured.hpp"
#include "maintain/lifecycle.hpp"
#include "maintain/status.hpp"
#include "maintain/waiting.hpp"
#include "maintain/worker/assignment.hpp"
#include "maintain/worker/process.hpp"
#include "partitions/fields/unstored.hpp"
#include "partitions/staleness/baseline.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/write_hook.hpp"
#include "store/state_relation.hpp"
#include "store/view_rows.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {
namespace {

using catalog::Maintain;

constexpr Timestamp kLongestWaitForHeir = 10 * kSecond;
constexpr Timestamp kBriefCatchUp = 5 * kMillisecond;

bool isMaintained(const Progress& progress) {
  return progress.state == State::Ready || progress.state == State::Hydrating;
}

bool isRunning(const std::string& worker) { return workerStatus(worker).phase == Phase::Running; }

// Only the worker of a kept view knows how that view has changed.
std::string workerToAsk(const Program& program) {
  const std::map<Oid, std::string> workers = assignWorkers();
  for (const Oid leaf : program.leaves()) {
    if (workers.contains(leaf)) return workers.at(leaf);
  }
  return workers.contains(program.view) ? workers.at(program.view) : program.declaration.worker;
}

bool isRedefined(Oid view, const catalog::Declaration& declaration, const Progress& progress) {
  bool same = false;
  const auto error =
      pg::tryAside([&] { same = Program::load(view, declaration)->signature().hash == progress.signature; });
  if (error && error->cancels()) throw pg::Error(*error);
  return !same;
}

// What is known of a 'manual' view's staleness holds only for the same targets.
bool hasSameTargets(Oid view, const partitions::Layout& layout) {
  const partitions::LayoutPtr own = partitions::layoutOf(view);
  return std::ranges::equal(own->partition, layout.partition, [&](std::size_t left, std::size_t right) {
    return own->fields[left].signature == layout.fields[right].signature;
  });
}

}  // namespace

// The worker retains the sources' changes from here on, and the checkpoint gives a version that is later.
Succession::Succession(Oid target, Oid replacement)
    : target_(target), replacement_(replacement), amid_write_(pg::isWriting() || immediate::anyCaptured()) {
  if (amid_write_ || !OidIsValid(replacement)) return;
  replacement_caught_up_ = catalog::requireDeclaration(replacement).maintain != Maintain::Async;
  if (replacement_caught_up_) return;
  registerFill(progressOf(replacement).leaves);
  replacement_caught_up_ = viewCatchesUp(replacement, kLongestWaitForHeir, true);
  if (replacement_caught_up_) checkpoint_ = readCheckpoint(assignWorkers()[replacement]);
}

bool Succession::replacementIsKept() const {
  const Progress progress = progressOf(replacement_);
  return progress.state == State::Ready && progress.signature == next_->signature().hash &&
         store::statesOf(replacement_).size() == next_->stateCount();
}

bool Succession::replacementServes(const partitions::Layout& layout) const {
  if (!replacement_caught_up_) return false;
  const Maintain maintain = catalog::requireDeclaration(replacement_).maintain;
  return maintain == next_->declaration.maintain && replacementIsKept() &&
         (maintain != Maintain::Manual || hasSameTargets(replacement_, layout));
}

// Then its readers have seen nothing that the stand-in lacks.
bool Succession::targetStandsStill() const {
  if (progressOf(target_).saved_by != before_.saved_by) return false;
  return maintain_before_ == Maintain::Manual || !isMaintained(before_) ||
         (maintain_before_ == Maintain::Async && !isRunning(assignWorkers()[target_]));
}

// A stand-in is only for an 'async' view. The fill of an immediate one stops its writers in any case, and a
// 'manual' one has no maintenance to stop.
void Succession::findHeir(const Successor& successor) {
  const catalog::Declaration present = catalog::requireDeclaration(target_);
  const Oid owner = pg::relationOwner(target_);
  maintain_before_ = present.maintain;
  before_ = progressOf(target_);
  if (amid_write_ || !pg::isPopulated(target_)) return;
  {
    const pg::AsRole as_owner(owner, successor.declaration.settings);
    next_ =
        std::make_unique<Program>(target_, successor.query, successor.declaration, pg::relationName(target_));
  }
  const partitions::LayoutPtr layout = partitions::layoutFor(successor.declaration, successor.columns, owner);
  if (!replacementServes(*layout)) {
    const std::string worker = workerToAsk(*next_);
    if (next_->declaration.maintain != Maintain::Async || !(targetStandsStill() || isRunning(worker))) return;
    stand_in_.emplace(*next_, successor.columns, worker, kLongestWaitForHeir);
  }
  redefined_ = !next_->signature().relations.empty() && isRedefined(target_, present, before_);
  if (present.maintain == Maintain::Manual && !store::findLocator(target_, present))
    store::createLocator(target_);
  if (!partitions::hasUnstoredStatistics(successor.declaration) &&
      !partitions::hasStatistics(target_, *layout))
    measurement_.emplace(layout, owner);
  difference_.emplace(target_, stand_in_ ? InvalidOid : replacement_,
                      stand_in_ ? stand_in_->takeRows() : std::make_shared<store::RowBag>(next_->format()),
                      measurement_ ? &*measurement_ : nullptr);
}

void Succession::catchUpHeir() {
  if (!difference_ || next_->declaration.maintain != Maintain::Async) return;
  const bool caught_up = stand_in_ ? targetStandsStill() || stand_in_->catchUp(*difference_->rows())
                                   : viewCatchesUp(replacement_, kLongestWaitForHeir, false);
  if (!caught_up) difference_.reset();
}

// Each round has what was written during the one before.
void Succession::narrowTheGap() {
  for (Timestamp before = DT_NOEND; difference_;) {
    const Timestamp start = clockNow();
    catchUpHeir();
    if (difference_) difference_->catchUp();
    const Timestamp took = clockNow() - start;
    if (took < kBriefCatchUp || took > std::exchange(before, took) / 2) return;
  }
}

void Succession::prepare(const Successor& successor) {
  findHeir(successor);
  for (const Oid view : {target_, replacement_}) store::keepVacuumOff(view);
  narrowTheGap();
}

// The target is stopped first, and its heir then passes it. Or the target could go back in time.
void Succession::lock(const Successor& successor, int mode) {
  narrowTheGap();
  if (difference_ && successor.declaration.maintain == Maintain::Async) pg::lockTogether({{target_, mode}});
  catchUpHeir();
  lockToChange(OidIsValid(replacement_) ? std::vector{target_, replacement_} : std::vector{target_}, mode,
               successor.query, successor.declaration.maintain);
  if (difference_ && !stand_in_ && !replacementIsKept()) difference_.reset();
  if (difference_) difference_->catchUp();
}

Progress Succession::progressOfHeir() const {
  if (stand_in_) return stand_in_->progress();
  Progress given = progressOf(replacement_);
  if (checkpoint_ && checkpoint_->speaksFor(replacement_, given))
    std::tie(given.version, given.lsn, given.clock) =
        std::tie(checkpoint_->version, checkpoint_->lsn, checkpoint_->clock);
  return given;
}

// Of the rows that the target has so far. Writing the difference then updates them.
void Succession::adoptStatistics(const Program& program) {
  if (measurement_) partitions::storeStatistics(target_, measurement_->statistics());
  if (partitions::hasUnstoredStatistics(program.declaration)) partitions::eraseStatistics(target_);
  program.declaration.maintain == Maintain::Manual ? partitions::copyBaseline(replacement_, target_)
                                                   : partitions::eraseBaseline(target_);
}

std::optional<Update> Succession::takeOver(Program& program, Progress& progress) {
  const std::shared_ptr<store::RowBag> change = difference_ ? difference_->rows() : nullptr;
  difference_.reset();
  if (!change || program.signature().hash != next_->signature().hash) {
    store::dropStates(target_, store::kSpareStates);
    if (stand_in_ || (OidIsValid(replacement_) && next_ && next_->declaration.maintain == Maintain::Async)) {
      pg::notice(
          {.message = "computing materialized view " + pg::quotedRelationName(target_) + " under its lock",
           .detail = "The rows of its new query could not be kept current until then."});
    }
    return std::nullopt;
  }
  if (redefined_) program.renewLocator();
  const Progress given = progressOfHeir();
  std::tie(progress.version, progress.lsn, progress.clock, progress.rows, progress.recompute_time) =
      std::tie(given.version, given.lsn, given.clock, given.rows, given.recompute_time);
  progress.recomputes += stand_in_ ? 1 : 0;
  noteProgram(program, given.stateless, progress);
  stand_in_ ? store::moveStates(target_, store::kSpareStates, target_)
            : store::moveStates(replacement_, 0, target_);
  adoptStatistics(program);

  const bool differs = change->size() > 0;
  if (differs) {
    const store::Locator& locator = program.locator();
    store::ViewRows(target_, program.format(), store::Audience::Dependents).apply(*change, locator);
  }
  if (!stand_in_) catalog::trustProvenKeys(target_, replacement_);
  return Update{differs ? change : nullptr, true};
}

}  // namespace kept::maintain

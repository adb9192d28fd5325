#include "view/fill.hpp"

#include "feed/sync/worker_slot.hpp"
#include "feed/wal/decoder.hpp"
#include "immediate/capture/triggers.hpp"
#include "immediate/limits.hpp"
#include "immediate/settle.hpp"
#include "manual/lifecycle.hpp"
#include "pg/names.hpp"
#include "replace/preparation.hpp"
#include "stats/statistics.hpp"
#include "view/after_write.hpp"
#include "view/failures.hpp"
#include "view/update.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/matview.h"
}

namespace kept::view {
namespace {

// An immediate view's triggers are in place, and writers that did not fire them are gone, before the
// snapshot.
std::unique_ptr<engine::Program> programToFill(Oid view, const catalog::Declaration& declaration,
                                               const catalog::Progress& progress) {
  for (;;) {
    std::unique_ptr<engine::Program> program = engine::Program::load(view, declaration);
    if (declaration.maintain != catalog::Maintain::Immediate) return program;
    immediate::checkSources(*program, pg::relationName(view));
    if (!immediate::attach(view, progress)) return program;
  }
}

}  // namespace

// Its writer's later changes share its xid, and are told apart by where they are logged.
VersionPtr versionOfFill() {
  const FullXid writer = currentXid();
  auto version = std::make_shared<Version>(Version::of(GetActiveSnapshot()));
  version->writer = writer;
  version->split = feed::insertPosition();
  return version;
}

bool markPopulated(Oid view) {
  const pg::OpenRelation relation(view, NoLock);
  const bool was = relation->rd_rel->relispopulated;
  if (!was) pg::call(SetMatViewPopulatedState, relation.get(), true);
  return was;
}

void fill(Oid view, const catalog::Declaration& declaration, catalog::Progress& progress, Refresh kind) {
  const std::unique_ptr<engine::Program> program = programToFill(view, declaration, progress);
  const bool by_triggers = declaration.maintain == catalog::Maintain::Immediate;
  if (declaration.maintain == catalog::Maintain::Async) feed::registerFill(program->leaves());
  const Rows rows = markPopulated(view) ? Rows::Present : Rows::Absent;

  // A snapshot from before the locks may find a rewritten table empty, so no worker goes on from one.
  const bool old_snapshot = kind == Refresh::Creation && IsolationUsesXactSnapshot() && !by_triggers;
  pg::call(CommandCounterIncrement);
  const pg::UseSnapshot snapshot(pg::call(old_snapshot ? GetTransactionSnapshot : GetLatestSnapshot));
  pg::seeOwnWrites();
  progress.version = old_snapshot || by_triggers ? nullptr : versionOfFill();
  progress.lsn = by_triggers ? 0 : feed::insertPosition();
  progress.error = {};
  progress.last_refreshed = GetCurrentTimestamp();

  // No view that is already kept can be reading a new one.
  const store::WalVisibility visibility =
      kind == Refresh::Creation ? store::WalVisibility::Hidden : store::WalVisibility::Logged;
  if (visibility == store::WalVisibility::Hidden) progress.hidden_write = currentXid();
  Update update;
  {
    const pg::AsRole owner(program->owner, declaration.settings);
    manual::FullRefresh targets(view, declaration);
    update = recompute(*program, progress, GetCurrentTransactionStartTimestamp(), visibility, rows);
    const auto mended = asMended(view);
    if (update.change || rows == Rows::Absent) afterWrite({view, declaration, update.change.get()});
    targets.finish(progress.version);
  }
  if (by_triggers) immediate::passOn(view, update.change.get());
}

bool fillBy(replace::Preparation& preparation, Oid view, const catalog::Declaration& declaration,
            catalog::Progress& progress) {
  const std::unique_ptr<engine::Program> program = programToFill(view, declaration, progress);
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  std::optional<Update> update;
  {
    const pg::AsRole owner(program->owner, declaration.settings);
    update = preparation.takeOver(*program, progress);
    if (!update) return false;
    const auto mended = asMended(view);
    if (update->change) afterWrite({view, declaration, update->change.get()});
    stats::rebuildOutdatedStatistics(view);
  }
  progress.error = {};
  progress.last_refreshed = GetCurrentTimestamp();
  if (declaration.maintain == catalog::Maintain::Immediate) immediate::passOn(view, update->change.get());
  return true;
}

}  // namespace kept::view

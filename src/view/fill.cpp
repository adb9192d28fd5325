#include "view/fill.hpp"

#include "feed/wal/decoder.hpp"
#include "view/mode.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/matview.h"
}

namespace kept::view {
namespace {

std::unique_ptr<engine::Program> programToFill(Oid view, const catalog::Declaration& declaration,
                                               const catalog::Progress& progress) {
  for (;;) {
    std::unique_ptr<engine::Program> program = engine::Program::load(view, declaration);
    if (!modeOf(declaration.maintain).attach(*program, progress)) return program;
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

void fill(Oid view, const catalog::Declaration& declaration, catalog::Progress& progress, Cause cause) {
  Mode& mode = modeOf(declaration.maintain);
  const std::unique_ptr<engine::Program> program = programToFill(view, declaration, progress);
  const Rows rows = markPopulated(view) ? Rows::Present : Rows::Absent;

  // A snapshot from before the locks may find a rewritten table empty, so no worker goes on from one.
  const bool old_snapshot = cause == Cause::Creation && IsolationUsesXactSnapshot() && mode.hasVersions();
  pg::call(CommandCounterIncrement);
  const pg::UseSnapshot snapshot(pg::call(old_snapshot ? GetTransactionSnapshot : GetLatestSnapshot));
  pg::seeOwnWrites();

  // No view that is already kept can be reading a new one.
  Writer writer(*program, progress,
                cause == Cause::Creation ? store::WalVisibility::Hidden : store::WalVisibility::Logged);
  const VersionPtr version = mode.hasVersions() && !old_snapshot ? versionOfFill() : nullptr;
  writer.setVersion(version, mode.hasVersions() ? feed::insertPosition() : 0, GetCurrentTimestamp());
  const pg::AsRole owner(program->owner, declaration.settings);
  for (const auto& consumer : consumers) consumer->forget(view);
  mode.aroundCompute(view, [&] {
    writer.recompute(cause, GetCurrentTransactionStartTimestamp(), rows);
    writer.publish();
    return version;
  });
  progress = writer.progress;
}

bool fillFrom(PreparedRows& prepared, Oid view, const catalog::Declaration& declaration,
              catalog::Progress& progress) {
  const std::unique_ptr<engine::Program> program = programToFill(view, declaration, progress);
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  const pg::AsRole owner(program->owner, declaration.settings);
  Writer writer(*program, progress, store::WalVisibility::Logged);
  if (!prepared.takeOver(*program, writer)) return false;
  writer.publish();
  progress = writer.progress;
  return true;
}

}  // namespace kept::view

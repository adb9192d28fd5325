#include "view/fill.hpp"

#include "feed/wal/position.hpp"
#include "view/body_dependencies.hpp"
#include "view/mode.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/matview.h"
}

namespace kept::view {
namespace {

std::unique_ptr<engine::Program> programToFill(Oid view, const catalog::Declaration& declaration,
                                               const catalog::Progress& progress, bool afresh = false) {
  for (;;) {
    std::unique_ptr<engine::Program> program = engine::Program::load(view, declaration, afresh);
    if (!modeOf(declaration).attach(*program, progress)) return program;
  }
}

}  // namespace

bool markPopulated(Oid view) {
  const pg::OpenRelation relation(view, NoLock);
  const bool was = relation->rd_rel->relispopulated;
  if (!was) pg::call(SetMatViewPopulatedState, relation.get(), true);
  return was;
}

catalog::Progress fill(Oid view, const catalog::Declaration& declaration, const catalog::Progress& before,
                       Cause cause, Save save, PreparedRows* prepared) {
  Mode& mode = modeOf(declaration);
  const std::unique_ptr<engine::Program> program =
      programToFill(view, declaration, before, cause == Cause::Refresh);
  dependOnBodies(view, program->namedInBodies());
  // No view that is already kept can be reading a new one.
  Writer writer(*program, before,
                cause == Cause::Creation ? store::WalVisibility::Hidden : store::WalVisibility::Logged);
  if (prepared != nullptr) {
    const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
    const pg::AsRole owner(program->owner, declaration.settings);
    if (prepared->takeOver(*program, writer)) {
      writer.finish(save);
      return writer.progress;
    }
  }
  // A failed attempt may have dropped an index that its program knew.
  if (prepared != nullptr) return fill(view, declaration, before, cause, save);
  const Rows rows = markPopulated(view) ? Rows::Present : Rows::Absent;

  // A snapshot from before the locks may find a rewritten table empty, so no worker goes on from one.
  const bool has_versions = !declaration.maintain.isKeptByWriters();
  const bool old_snapshot = cause == Cause::Creation && IsolationUsesXactSnapshot() && has_versions;
  pg::call(CommandCounterIncrement);
  const pg::UseSnapshot snapshot(pg::call(old_snapshot ? GetTransactionSnapshot : GetLatestSnapshot));
  pg::seeOwnWrites();
  const VersionPtr version = has_versions && !old_snapshot ? versionOfFill() : nullptr;
  writer.setVersion(version, has_versions ? feed::insertPosition() : 0, GetCurrentTimestamp());
  const pg::AsRole owner(program->owner, declaration.settings);
  for (const auto& consumer : consumers) consumer->forget(view);
  mode.aroundCompute(view, [&] {
    writer.recompute(cause, GetCurrentTransactionStartTimestamp(), rows);
    writer.finish(save);
    return version;
  });
  return writer.progress;
}

}  // namespace kept::view

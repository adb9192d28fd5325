#include "maintain/fill.hpp"

#include "feed/decoder.hpp"
#include "maintain/after_write.hpp"
#include "maintain/update.hpp"
#include "maintain/worker/shared.hpp"
#include "partitions/lifecycle.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/matview.h"
}

namespace kept::maintain {
namespace {

// Its writer's later changes share its xid, and are told apart by where they are logged.
feed::VersionPtr versionOfFill() {
  const FullXid writer = feed::currentXid();
  auto version = std::make_shared<feed::Version>(feed::Version::of(GetActiveSnapshot()));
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

}  // namespace

void fill(Oid view, const catalog::Declaration& declaration, Progress& progress, Refresh kind) {
  const std::unique_ptr<Program> program = Program::load(view, declaration);
  if (declaration.maintain == catalog::Maintain::Async) registerFill(program->leaves());
  const Rows rows = markPopulated(view) ? Rows::Present : Rows::Absent;

  // A snapshot from before the locks may find a rewritten table empty, so no worker goes on from one.
  const bool old_snapshot = kind == Refresh::Creation && IsolationUsesXactSnapshot();
  pg::call(CommandCounterIncrement);
  const pg::UseSnapshot snapshot(pg::call(old_snapshot ? GetTransactionSnapshot : GetLatestSnapshot));
  pg::seeOwnWrites();
  progress.version = old_snapshot ? nullptr : versionOfFill();
  progress.lsn = feed::insertPosition();
  progress.error = {};
  progress.last_refreshed = GetCurrentTimestamp();

  // No view that is already kept can be reading a new one.
  const store::Audience audience =
      kind == Refresh::Creation ? store::Audience::Nobody : store::Audience::Dependents;
  if (audience == store::Audience::Nobody) progress.hidden_write = feed::currentXid();
  const pg::AsRole owner(program->owner, declaration.settings);
  partitions::FullRefresh targets(view, declaration);
  const Update update = recompute(*program, progress, GetCurrentTransactionStartTimestamp(), audience, rows);
  if (update.change || rows == Rows::Absent) afterWrite({view, declaration, update.change.get()});
  targets.finish(progress.version);
}

}  // namespace kept::maintain

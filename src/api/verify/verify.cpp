// kept.verify. An 'async' view is always a little behind, so under load no snapshot of the present has
// both its rows and the sources that they came from. The worker is asked to save its version, and the
// comparison runs under that. A snapshot that is held from before keeps that version's rows from vacuum.
#include <cstdlib>

#include "api/verify/open_answers.hpp"
#include "catalog/assignment.hpp"
#include "catalog/rights.hpp"
#include "feed/sync/waiting.hpp"
#include "pg/names.hpp"
#include "pg/process/process.hpp"
#include "store/view_rows.hpp"
#include "view/lifecycle.hpp"
#include "view/writer.hpp"

#include "pg/postgres.hpp"

namespace kept::api {
namespace {

constexpr Timestamp kVerifyTimeout = 600 * pg::kSecond;

std::int64_t rowsUnlike(engine::Program& program, delta::Producer rows) {
  RowBag difference(program.format());
  store::forEachRowOf(program.view, [&](delta::Row row) { difference.add(row, -1); });
  rows(difference);
  std::int64_t count = 0;
  difference.forEach([&](delta::Row /*row*/, delta::Weight weight) { count += std::abs(weight); });
  return count;
}

std::int64_t differenceUnder(SnapshotData* snapshot, engine::Program& program,
                             const catalog::Progress& progress, Timestamp now) {
  const pg::UseSnapshot use(snapshot);
  const pg::AsRole owner(program.owner, program.declaration.settings);
  const std::int64_t rows = rowsUnlike(program, [&](delta::Sink sink) { program.runWholeQuery(now, sink); });
  if (rows == 0 || !program.storage.bind() || !view::canAdvance(program, progress) ||
      program.storage.states().empty())
    return rows;
  engine::Engine engine(program, nullptr, {now, now});
  const bool valid =
      rowsUnlike(program, [&](delta::Sink sink) { program.circuit()->readRows(engine, sink); }) == 0 &&
      storesAnotherValidAnswer(program, engine);
  return valid ? 0 : rows;
}

std::int64_t differenceNow(engine::Program& program, const catalog::Progress& progress) {
  pg::call(CommandCounterIncrement);
  const Timestamp now =
      !program.declaration.maintain.followsChanges() || progress.clock == 0 ? pg::clockNow() : progress.clock;
  return differenceUnder(pg::call(GetLatestSnapshot), program, progress, now);
}

// A batch writes its views, and then their sinks. The views that read those tables get that with a later
// batch.
SnapshotData* snapshotBeforeSinks(const Version& version) {
  SnapshotData* snapshot = version.snapshot();
  const pg::UseSnapshot with_sinks(snapshot);
  for (const auto& [view, progress] : catalog::readAllProgress(GetActiveSnapshot())) {
    const TransactionId first = progress.first_sink_xid;
    if (progress.saved_by == version.writer && first != InvalidTransactionId &&
        pg::call(TransactionIdFollows, first, static_cast<TransactionId>(version.writer)))
      snapshot->xmax = first;
  }
  return snapshot;
}

std::optional<std::int64_t> differenceAtVersion(engine::Program& program, const Version& oldest) {
  const pg::UseSnapshot latest(pg::call(GetLatestSnapshot));
  const catalog::Progress progress = catalog::progressOf(program.view, GetActiveSnapshot());
  if (progress.state == catalog::State::Paused) return differenceNow(program, progress);
  const auto checkpoint =
      catalog::readCheckpoint(catalog::assignWorkers()[program.view], GetActiveSnapshot());
  const bool in_step = checkpoint && checkpoint->speaksFor(program.view, progress);
  const VersionPtr version = in_step ? checkpoint->version : progress.version;
  if (!version || !version->includes(oldest)) return std::nullopt;
  return differenceUnder(snapshotBeforeSinks(*version), program, progress,
                         in_step ? checkpoint->clock : progress.clock);
}

// A paused view holds back those that read it, at a version that may be long gone.
bool isHeldBack(Oid view) {
  pg::checkStackDepth();
  const auto progress = catalog::isKept(view) ? catalog::readProgress(view) : std::nullopt;
  return progress &&
         (progress->state == catalog::State::Paused || std::ranges::any_of(progress->leaves, isHeldBack));
}

std::int64_t verifyView(Oid view) {
  catalog::requireOwned(view);
  if (!pg::OpenRelation(view, AccessShareLock)->rd_rel->relispopulated) {
    pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               "materialized view " + pg::quotedRelationName(view) + " has not been populated", "",
               "Use the REFRESH MATERIALIZED VIEW command."});
  }
  const catalog::Declaration declaration = catalog::requireDeclaration(view);
  const catalog::Progress progress = catalog::progressOf(view);
  const bool has_worker = declaration.maintain.hasWorker() && !isHeldBack(view);
  const bool out_of_reach = RecoveryInProgress() || (GetTopTransactionIdIfAny() != InvalidTransactionId &&
                                                     progress.saved_by == currentXid());
  // The worker may still need the sources to itself, to set their replica identity.
  if (has_worker && !out_of_reach) feed::awaitViews(view, kVerifyTimeout);
  pg::call(AcceptInvalidationMessages);
  view::raiseIfFailed(view);
  const std::unique_ptr<engine::Program> program = engine::Program::load(view, declaration);
  if (!has_worker || out_of_reach) {
    const std::int64_t rows = differenceNow(*program, progress);
    if (rows == 0 || !has_worker) return rows;
    pg::call(PreventCommandDuringRecovery, "kept.verify on a view that is behind");
  }
  const pg::UseSnapshot held(pg::call(GetLatestSnapshot));
  const Version oldest = Version::of(GetActiveSnapshot());
  for (const Timestamp deadline = pg::clockNow() + kVerifyTimeout; pg::clockNow() < deadline;) {
    feed::awaitViews(view, kVerifyTimeout, true);
    pg::call(AcceptInvalidationMessages);
    view::raiseIfFailed(view);
    if (isHeldBack(view)) return differenceNow(*program, progress);
    if (const auto rows = differenceAtVersion(*program, oldest)) return *rows;
  }
  pg::raise({ERRCODE_QUERY_CANCELED,
             "timed out waiting for a version of materialized view " + pg::quotedRelationName(view), "",
             "See kept.doctor()."});
}

}  // namespace
}  // namespace kept::api

KEPT_FUNCTION(kept_verify) { return Int64GetDatum(kept::api::verifyView(PG_GETARG_OID(0))); }

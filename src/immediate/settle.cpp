#include "immediate/settle.hpp"

#include "feed/sync/commit.hpp"
#include "immediate/capture/captured.hpp"
#include "immediate/enum_values.hpp"
#include "immediate/locks/claiming_engine.hpp"
#include "immediate/locks/claims.hpp"
#include "immediate/redaction.hpp"
#include "immediate/session_view.hpp"
#include "pg/hooks/writes.hpp"
#include "pg/names.hpp"
#include "pg/scans/removed_rows.hpp"
#include "view/errors/row_search.hpp"
#include "view/failures.hpp"
#include "view/fill.hpp"
#include "view/keys/key_trust.hpp"
#include "view/writer.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/rls.h"
}

namespace kept::immediate {
namespace {

constexpr int kMostVisits = 100;  // of one view after one statement

// This transaction's reads would show a mixture of its snapshot and of rows from after it.
void requireSeen(Oid view, const catalog::Progress& latest) {
  if (!IsolationUsesXactSnapshot()) return;
  const auto seen = catalog::readProgress(view, pg::call(GetTransactionSnapshot));
  if (seen.value_or(catalog::Progress{}).saved_by != latest.saved_by) raiseConflict();
}

void putInError(const SessionView& session_view, catalog::Progress& progress, const pg::Report& error) {
  if (session_view.failed && progress.error.message == error.message && !view::mayComeFromRow(error)) return;
  view::saveFailure(session_view.view, progress, error);
  if (session_view.failed) return;
  pg::warn(
      {ERRCODE_WARNING,
       "materialized view " + pg::quotedRelationName(session_view.view) + " can no longer be kept current",
       "Reading it fails until the cause is corrected.", "See kept.views."});
}

// A dump loads one table after another, so the query may well fail in between, and the table's rows would be
// lost. Its script is known by its settings. Only who could drop the view may put it in error this way.
bool isLoadingDump(const SessionView& session_view) {
  return !check_function_bodies && !row_security && *namespace_search_path == '\0' && session_view.program &&
         pg::call(has_privs_of_role, GetUserId(), session_view.program->owner);
}

// A view that is in error has missed changes, so an error of its query need not be this writer's.
void rebuild(const SessionView& session_view, bool marks_view, view::Cause cause) {
  catalog::Progress progress = catalog::progressOf(session_view.view);
  if (session_view.failure) return putInError(session_view, progress, *session_view.failure);
  if (session_view.failed &&
      view::checkErrorRows(session_view.view, progress.error) == view::Verdict::StillFails)
    return;
  requireCurrentSnapshot(session_view.view, progress);
  const auto refill = [&] {
    view::fill(session_view.view, session_view.program->declaration, progress, cause,
               session_view.outdated ? view::Save::Announce : view::Save::Quietly);
  };
  const bool loading = isLoadingDump(session_view);
  if (!session_view.failed && !session_view.outdated && !loading) return refill();
  const auto error = pg::attempt(refill);
  if (!error) return;
  const bool awaits_commit = isOfNewEnumValue(error->report());
  if (!marks_view && !session_view.failed && !loading && !awaits_commit) throw pg::Error(*error);
  if (awaits_commit && MyBackendType != B_BG_WORKER) feed::visitDatabasesAtCommit();
  putInError(session_view, progress, error->report());
}

// Only a snapshot that is taken after a claim is fit to find the claimed rows.
void applyRules(SessionView& session_view, Captured& captured, view::Writer& writer, bool& writing) {
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  const auto passing = pg::passingRemovedRows(isOrdinaryStateRow);
  std::optional<pg::UseSnapshot> after_claims;
  const auto advance = [&](engine::Engine&& engine) {
    writer.advance(engine, [&](RowBag& change) {
      writing = true;
      claimOutput(session_view, change);
      after_claims.emplace(pg::call(GetLatestSnapshot));
    });
  };
  session_view.locking.whole() ? advance(engine::Engine(*session_view.program, &captured, {}))
                               : advance(ClaimingEngine(session_view, &captured));
}

// A rule can pair rows that never coexisted, or miss a row that a function once gave. Only the query's own
// error is the writer's. A subtransaction is too dear for the views to which neither can happen.
bool tryChange(SessionView& session_view, Captured& captured, view::Writer& writer) {
  const Locking& locking = session_view.locking;
  bool writing = false;
  const auto apply = [&] { applyRules(session_view, captured, writer, writing); };
  if (!locking.may_misfire && !(captured.removes() ? locking.drifts_on_removal : locking.drifts_on_insert)) {
    apply();
    return true;
  }
  const auto error = pg::attempt(apply);
  if (!error) return true;
  if ((writing || !locking.may_misfire) && error->code() != ERRCODE_DATA_CORRUPTED) throw pg::Error(*error);
  view::logFailedBatch(*session_view.program, *error);
  return false;
}

// Writers that take turns sign the system table, which is how REPEATABLE READ learns of them.
// Answers whether the rules could be applied.
bool advanceBy(SessionView& session_view, Captured& captured) {
  engine::Program& program = *session_view.program;
  const bool whole = session_view.locking.whole();
  catalog::Progress progress;
  if (whole || IsolationUsesXactSnapshot()) progress = catalog::progressOf(session_view.view);
  requireSeen(session_view.view, progress);
  view::Writer writer(program, progress, store::WalVisibility::Logged);
  using Names = pg::AsRole::Names;
  const pg::AsRole owner(program.owner, program.declaration.settings,
                         session_view.only_built_ins ? Names::None : Names::MayBeLookedUp);
  bindStates(session_view);
  if (!session_view.locking.only_totals || captured.removes()) program.plans.noteChangedRows(captured.rows());
  if (!tryChange(session_view, captured, writer)) return false;
  std::optional<pg::UseSnapshot> with_new_rows;
  if (writer.changedRows()) with_new_rows.emplace(pg::call(GetLatestSnapshot));
  const bool signs = whole && (writer.recomputed() || progress.saved_by != currentXid());
  writer.finish(signs ? view::Save::Quietly : view::Save::No);
  return true;
}

// Each wait may bring news of the view, and then it is loaded again.
SessionViewPtr lockToWrite(Captured& captured, Purpose purpose) {
  for (bool again = false;; again = true) {
    SessionViewPtr session_view = enter(captured.session_view->view, purpose);
    if (!session_view || !session_view->program) return session_view;
    // DDL has usually done this, but passes over a view that it cannot lock.
    if (!session_view->keys_reviewed) view::distrustUnconfirmedKeys(session_view->view);
    session_view->keys_reviewed = true;
    if (session_view->locking.whole()) lockWhole(session_view->view);
    if (session_view->locking.only_totals && captured.removes()) session_view->lockSources();
    if (!session_view->stale || again) return session_view;
  }
}

bool advanceUnlessLoadFails(SessionView& session_view, Captured& captured) {
  if (!isLoadingDump(session_view)) return advanceBy(session_view, captured);
  bool advanced = false;
  pg::attempt([&] { advanced = advanceBy(session_view, captured); });
  return advanced;
}

view::Cause causeOf(const SessionView& session_view, bool rules_failed) {
  if (rules_failed) return view::Cause::FailedBatch;
  if (session_view.failed) return view::Cause::Retry;
  if (session_view.outdated) return view::Cause::Redefinition;
  return session_view.stateless ? view::Cause::NoRule : view::Cause::UnknownChanges;
}

void maintainView(Captured& captured) {
  bool rules_failed = false;
  if (captured.serves(*captured.session_view)) {
    if (captured.rows() == 0 && captured.session_view->program->recomputedParts().empty()) return;
    const SessionViewPtr session_view = lockToWrite(captured, Purpose::Change);
    if (!session_view) return;
    const bool serves = captured.serves(*session_view);
    if (serves && advanceUnlessLoadFails(*session_view, captured)) return;
    rules_failed = serves;
  }
  if (const SessionViewPtr session_view = lockToWrite(captured, Purpose::Recompute))
    rebuild(*session_view, captured.marks_view, causeOf(*session_view, rules_failed));
}

}  // namespace

void settle() {
  if (!anyCaptured() || pg::isWriting()) return;
  const auto writing = pg::asWriting();
  std::optional<pg::UseSnapshot> snapshot;
  if (!ActiveSnapshotSet()) snapshot.emplace(pg::call(GetLatestSnapshot));
  const pg::Arena scratch("pg_kept statement");
  const pg::InContext in_scratch(scratch);
  boost::container::small_vector<Oid, 8> visited;
  while (const std::unique_ptr<Captured> captured = takeCaptured()) {
    const Oid view = visited.emplace_back(captured->session_view->view);
    if (std::ranges::count(visited, view) > kMostVisits) {
      pg::raise({ERRCODE_INVALID_RECURSION,
                 "keeping materialized view " + pg::quotedRelationName(view) + " changes its own sources",
                 "A sink of the view, or a trigger on a sink's table, writes to a table that the view reads.",
                 "Remove that trigger or sink."});
    }
    pg::call(CommandCounterIncrement);
    runRedacted(*captured->session_view, [&] { maintainView(*captured); });
  }
}

void requireCurrentSnapshot(Oid view, const catalog::Progress& latest) {
  requireSeen(view, latest);
  if (IsolationUsesXactSnapshot()) requireUnchangedRows(view);
}

void recomputeLater(Oid view, OnFailure on_failure) {
  if (!enter(view, Purpose::Recompute)) return;
  capturedFor(view)->giveUp();
  capturedFor(view)->marks_view = on_failure == OnFailure::MarkView;
}

}  // namespace kept::immediate

#include "immediate/settle.hpp"

#include "immediate/capture/captured.hpp"
#include "immediate/limits.hpp"
#include "immediate/locks/claiming_engine.hpp"
#include "immediate/locks/claims.hpp"
#include "immediate/redaction.hpp"
#include "pg/hooks/writes.hpp"
#include "pg/names.hpp"
#include "store/view_rows.hpp"
#include "view/after_write.hpp"
#include "view/fill.hpp"
#include "view/keys/key_trust.hpp"
#include "view/update.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/rls.h"
}

namespace kept::immediate {
namespace {

constexpr int kMostVisits = 100;  // of one view after one statement

using ChangePtr = std::shared_ptr<RowBag>;

void passTo(const std::vector<Oid>& dependents, Oid view, RowBag* change) {
  for (const Oid dependent : dependents) {
    const KeeperPtr keeper = enter(dependent);
    if (!keeper) continue;
    if (keeper->outdated || keeper->failed) {
      recomputeLater(dependent);
    } else if (change != nullptr && keeper->attributes.contains(view)) {
      Captured* captured = capturedFor(dependent);
      change->forEach([&](delta::Row row, delta::Weight weight) { captured->add(view, row, weight); });
    }
  }
}

// This transaction's reads would show a mixture of its snapshot and of rows from after it.
void requireSeen(Oid view, const catalog::Progress& latest) {
  if (!IsolationUsesXactSnapshot()) return;
  const auto seen = catalog::readProgress(view, pg::call(GetTransactionSnapshot));
  if (seen.value_or(catalog::Progress{}).saved_by != latest.saved_by) raiseConflict();
}

void putInError(const Keeper& keeper, catalog::Progress& progress, const pg::Report& error) {
  if (keeper.failed && progress.error.message == error.message) return;
  progress.state = catalog::State::Error;
  progress.error = error;
  catalog::announceProgress(keeper.view, progress);
  if (keeper.failed) return;
  pg::warn({ERRCODE_WARNING,
            "materialized view " + pg::quotedRelationName(keeper.view) + " can no longer be kept current",
            "Reading it fails until the cause is corrected.", "See kept.views."});
}

// A dump loads one table after another, so the query may well fail in between, and the table's rows would be
// lost. Its script is known by its settings. Only who could drop the view may put it in error this way.
bool isLoadingDump(const Keeper& keeper) {
  return !check_function_bodies && !row_security && *namespace_search_path == '\0' && keeper.program &&
         pg::call(has_privs_of_role, GetUserId(), keeper.program->owner);
}

// A view that is in error has missed changes, so an error of its query need not be this writer's.
// Nor is it a fault to add an enum value, though no query can use it before the commit.
void rebuild(const Keeper& keeper, bool blameless) {
  catalog::Progress progress = catalog::progressOf(keeper.view);
  if (keeper.failure) return putInError(keeper, progress, *keeper.failure);
  requireSeen(keeper.view, progress);
  if (IsolationUsesXactSnapshot()) requireUnchangedRows(keeper.view);
  catalog::Progress rebuilt = progress;
  const auto refill = [&] {
    view::fill(keeper.view, keeper.program->declaration, rebuilt, view::Refresh::Existing);
  };
  const bool loading = isLoadingDump(keeper);
  if (!keeper.failed && !keeper.outdated && !loading) {
    refill();
  } else if (const auto error = pg::trySubtransaction(refill)) {
    blameless = blameless || keeper.failed || loading || error->code() == ERRCODE_UNSAFE_NEW_ENUM_VALUE_USAGE;
    if (error->transient() || !blameless) throw pg::Error(*error);
    return putInError(keeper, progress, error->report());
  }
  rebuilt.state = catalog::State::Ready;
  ++rebuilt.recomputes;
  const bool news = keeper.outdated || rebuilt.stateless != progress.stateless;
  (news ? catalog::announceProgress : catalog::saveProgress)(keeper.view, rebuilt);
}

struct Outcome {
  ChangePtr change{};
  bool recomputed = false;  // a part
};

Outcome applyRules(Keeper& keeper, Captured& captured) {
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  const auto advance = [&](engine::Engine&& engine) {
    const delta::ChangePtr change = keeper.program->circuit()->advance(engine);
    return Outcome{std::static_pointer_cast<RowBag>(change), engine.recomputed()};
  };
  return keeper.locking.whole() ? advance(engine::Engine(*keeper.program, &captured, {}))
                                : advance(ClaimingEngine(keeper, &captured));
}

void writeRows(Keeper& keeper, const Outcome& outcome) {
  if (!outcome.change) return;
  engine::Program& program = *keeper.program;
  claimOutput(keeper, *outcome.change);
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  const store::Locator& locator = program.locator();
  store::ViewRows(keeper.view, program.format(), store::Audience::Dependents).apply(*outcome.change, locator);
}

// A rule can pair rows that never coexisted, or miss a row that a function once gave. Only the query's own
// error is the writer's. A subtransaction is too dear for the views to which neither can happen.
std::optional<Outcome> tryChange(Keeper& keeper, Captured& captured) {
  const Locking& locking = keeper.locking;
  if (!locking.may_misfire && !(captured.removes() ? locking.drifts_on_removal : locking.drifts_on_insert)) {
    const Outcome outcome = applyRules(keeper, captured);
    writeRows(keeper, outcome);
    return outcome;
  }
  Outcome outcome;
  bool may_be_misfire = locking.may_misfire;
  const auto error = pg::trySubtransaction([&] {
    outcome = applyRules(keeper, captured);
    may_be_misfire = false;
    writeRows(keeper, outcome);
  });
  if (!error) return outcome;
  if (error->transient() || (!may_be_misfire && error->code() != ERRCODE_DATA_CORRUPTED))
    throw pg::Error(*error);
  view::logFailedBatch(*keeper.program, *error);
  return std::nullopt;
}

// Writers that take turns sign the ledger, which is how REPEATABLE READ learns of them.
// Answers whether the rules could be applied.
bool advanceBy(Keeper& keeper, Captured& captured) {
  engine::Program& program = *keeper.program;
  const bool whole = keeper.locking.whole();
  catalog::Progress progress;
  if (whole || IsolationUsesXactSnapshot()) progress = catalog::progressOf(keeper.view);
  requireSeen(keeper.view, progress);
  std::optional<Outcome> outcome;
  {
    using Names = pg::AsRole::Names;
    const pg::AsRole owner(program.owner, program.declaration.settings,
                           keeper.only_built_ins ? Names::None : Names::MayBeLookedUp);
    bindStates(keeper);
    if (!keeper.locking.only_totals || captured.removes()) program.noteChangedRows(captured.rows());
    outcome = tryChange(keeper, captured);
    if (!outcome) return false;
    if (outcome->change) {
      const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
      view::afterWrite({keeper.view, program.declaration, outcome->change.get()});
    }
  }
  if (whole && (outcome->recomputed || progress.saved_by != currentXid())) {
    progress.recomputes += outcome->recomputed ? 1 : 0;
    catalog::saveProgress(keeper.view, progress);
  }
  if (outcome->change) passTo(keeper.dependents, keeper.view, outcome->change.get());
  return true;
}

// DDL has usually done this. It passes over a view that it cannot lock.
void reviewKeys(Keeper& keeper) {
  view::distrustUnconfirmedKeys(keeper.view);
  keeper.keys_reviewed = true;
}

// Each wait may bring news of the view, and then it is loaded again.
KeeperPtr lockToWrite(Captured& captured, Purpose purpose) {
  for (bool again = false;; again = true) {
    KeeperPtr keeper = enter(captured.keeper->view, purpose);
    if (!keeper || !keeper->program) return keeper;
    if (!keeper->keys_reviewed) reviewKeys(*keeper);
    if (keeper->locking.whole()) lockWhole(keeper->view);
    if (keeper->locking.only_totals && captured.removes()) keeper->lockSources();
    if (!keeper->stale || again) return keeper;
  }
}

bool advanceUnlessLoadFails(Keeper& keeper, Captured& captured) {
  if (!isLoadingDump(keeper)) return advanceBy(keeper, captured);
  bool advanced = false;
  const auto error = pg::trySubtransaction([&] { advanced = advanceBy(keeper, captured); });
  if (error && error->transient()) throw pg::Error(*error);
  return advanced;
}

void maintainView(Captured& captured) {
  if (captured.serves(*captured.keeper)) {
    if (captured.rows() == 0 && captured.keeper->program->recomputedParts().empty()) return;
    const KeeperPtr keeper = lockToWrite(captured, Purpose::Change);
    if (!keeper || (captured.serves(*keeper) && advanceUnlessLoadFails(*keeper, captured))) return;
  }
  if (const KeeperPtr keeper = lockToWrite(captured, Purpose::Recompute))
    rebuild(*keeper, captured.blameless);
}

}  // namespace

void settle() {
  if (!anyCaptured() || pg::isWriting()) return;
  const pg::Writing writing;
  std::optional<pg::UseSnapshot> snapshot;
  if (!ActiveSnapshotSet()) snapshot.emplace(pg::call(GetLatestSnapshot));
  const pg::Arena scratch("pg_kept statement");
  const pg::InContext in_scratch(scratch);
  boost::container::small_vector<Oid, 8> visited;
  while (const std::unique_ptr<Captured> captured = takeCaptured()) {
    const Oid view = visited.emplace_back(captured->keeper->view);
    if (std::ranges::count(visited, view) > kMostVisits) {
      pg::raise({ERRCODE_INVALID_RECURSION,
                 "keeping materialized view " + pg::quotedRelationName(view) + " changes its own sources",
                 "A sink of the view, or a trigger on a sink's table, writes to a table that the view reads.",
                 "Remove that trigger or sink."});
    }
    pg::call(CommandCounterIncrement);
    runDiscreetly(*captured->keeper, [&] { maintainView(*captured); });
  }
}

void passOn(Oid view, RowBag* change) { passTo(dependentsOf(view), view, change); }

void recomputeLater(Oid view, Blame blame) {
  if (!enter(view, Purpose::Recompute)) return;
  capturedFor(view)->giveUp();
  capturedFor(view)->blameless = blame == Blame::Nobody;
}

}  // namespace kept::immediate

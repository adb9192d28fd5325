// kept.sync.
#include <set>

#include "catalog/extension_version.hpp"
#include "catalog/rights.hpp"
#include "catalog/tables/progress.hpp"
#include "feed/change_notes.hpp"
#include "feed/sync/waiting.hpp"
#include "immediate/enum_values.hpp"
#include "immediate/review.hpp"
#include "manual/baseline.hpp"
#include "pg/compat/replication.hpp"
#include "pg/hooks/invalidation.hpp"
#include "pg/hooks/writes.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/values/interval.hpp"
#include "planner/exact_reads.hpp"
#include "view/lifecycle.hpp"
#include "view/restored.hpp"

#include "pg/postgres.hpp"

namespace kept::api {
namespace {

// A view that is not being maintained holds back those that read it.
void requireMaintained(Oid view, Oid named, std::set<Oid>& seen) {
  pg::checkStackDepth();
  if (!seen.insert(view).second) return;
  const catalog::Progress progress = catalog::progressOf(view);
  const std::string name = pg::qualifiedRelationName(view);
  const std::string detail =
      view == named ? "" : "Materialized view " + pg::quotedRelationName(named) + " is built on it.";
  const std::string subject = "materialized view " + pg::quotedRelationName(view);
  if (!pg::isPopulated(view)) {
    pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, subject + " has not been populated", detail,
               "Run REFRESH MATERIALIZED VIEW " + name + ';'});
  }
  if (progress.state == catalog::State::Paused) {
    pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, subject + " is paused", detail,
               "Run CALL kept.resume(" + pg::quoteLiteral(name) + ");"});
  }
  if (!catalog::requireDeclaration(view).maintain.hasWorker()) return;
  for (const Oid leaf : progress.leaves) {
    if (catalog::isKept(leaf)) requireMaintained(leaf, named, seen);
  }
}

// A restart can outdate one, and a worker may not have come to it yet.
void reviewImmediateViews(std::int64_t timeout) {
  static pg::Remembered<bool, bool> outdated;
  if (XactReadOnly || IsolationUsesXactSnapshot() || pg::isWriting()) return;
  if (GetTopTransactionIdIfAny() == InvalidTransactionId &&
      outdated.to(true, [&] { return immediate::anyOutdatedAfterReviews(timeout); }))
    immediate::reviewAllLater();
}

// Of one view, or of all, if it is 'manual'.
void awaitStaleness(std::optional<Oid> view, std::int64_t timeout) {
  static pg::Remembered<std::optional<Oid>, bool> needs_notes;
  const auto any_followed = [&] {
    return std::ranges::any_of(view ? std::vector{*view} : catalog::keptViews(),
                               [](Oid each) { return !manual::tablesFollowedFor(each).empty(); });
  };
  if (!needs_notes.to(view, any_followed)) return;
  const feed::NotesAre notes = feed::awaitNotes(timeout, timeout);
  if (notes == feed::NotesAre::BlockedByCaller) {
    pg::raise({ERRCODE_ACTIVE_SQL_TRANSACTION, "kept views cannot catch up while this transaction is open",
               "It has written, and the worker's new replication slot must wait for it to end.",
               "Commit first, then wait."});
  }
  if (notes == feed::NotesAre::Late) {
    pg::raise({ERRCODE_QUERY_CANCELED, "timed out waiting for kept views to catch up",
               "The worker has not yet noted which sources of 'manual' views have changed.",
               "See kept.doctor()."});
  }
}

// The tables whose writes reach these views only after a commit.
std::set<Oid> sourcesThatLag(std::vector<Oid> views) {
  std::set<Oid> sources;
  std::set<Oid> seen(views.begin(), views.end());
  for (std::size_t i = 0; i < views.size(); ++i) {
    const auto declaration = catalog::readDeclaration(views[i]);
    if (!declaration || !declaration->maintain.hasWorker()) continue;
    for (const Oid leaf : catalog::progressOf(views[i]).leaves) {
      sources.insert(leaf);
      if (seen.insert(leaf).second) views.push_back(leaf);
    }
  }
  return sources;
}

void warnOfOwnWrites(std::optional<Oid> view) {
  if (planner::exact_reads || GetTopTransactionIdIfAny() == InvalidTransactionId) return;
  Oid written = InvalidOid;
  const std::set<Oid> sources = sourcesThatLag(view ? std::vector{*view} : catalog::keptViews());
  if (!pg::visitWrittenRelations([&](Oid table) { written = sources.contains(table) ? table : written; })) {
    for (const Oid table : sources) written = pg::holdsLock(table, RowExclusiveLock) ? table : written;
  }
  if (!OidIsValid(written)) return;
  pg::warn({ERRCODE_ACTIVE_SQL_TRANSACTION,
            "kept views show this transaction's writes only after its commit, or under kept.exact_reads",
            "It has written " + pg::quotedRelationName(written) + ", which an 'async' view reads.",
            "Commit before kept.sync, or SET kept.exact_reads = on."});
}

void syncViews(std::optional<Oid> view, std::int64_t timeout) {
  if (view) {
    catalog::requireVisible(*view);
    catalog::requireDeclaration(*view);
  }
  warnOfOwnWrites(view);
  view::awaitFills(view, timeout);
  immediate::awaitEnumValues(view, timeout);
  reviewImmediateViews(timeout);
  feed::awaitViews(view, timeout);
  awaitStaleness(view, timeout);
  pg::call(AcceptInvalidationMessages);
  if (!view) return;
  view::raiseIfFailed(*view);
  std::set<Oid> seen;
  requireMaintained(*view, *view, seen);
}

}  // namespace
}  // namespace kept::api

KEPT_FUNCTION(kept_sync) {
  using namespace kept;  // NOLINT(google-build-using-namespace)
  pg::call(PreventCommandDuringRecovery, "kept.sync");
  catalog::requireMatchingVersion();
  if (PG_ARGISNULL(1)) pg::raise({ERRCODE_NULL_VALUE_NOT_ALLOWED, "the timeout must not be null"});
  api::syncViews(PG_ARGISNULL(0) ? std::nullopt : std::optional(PG_GETARG_OID(0)),
                 pg::timeoutOf(PG_GETARG_DATUM(1)));
  PG_RETURN_VOID();
}

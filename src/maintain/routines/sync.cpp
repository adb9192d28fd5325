// kept.sync.
#include <set>

#include "catalog/extension_version.hpp"
#include "catalog/rights.hpp"
#include "maintain/immediate/review.hpp"
#include "maintain/lifecycle.hpp"
#include "maintain/progress.hpp"
#include "maintain/restored.hpp"
#include "maintain/waiting.hpp"
#include "partitions/staleness/change_notes.hpp"
#include "pg/handles.hpp"
#include "pg/interval.hpp"
#include "pg/names.hpp"
#include "pg/remembered.hpp"
#include "pg/write_hook.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {
namespace {

// A view that is not being maintained holds back those that read it.
void requireMaintained(Oid view, Oid named, std::set<Oid>& seen) {
  pg::checkStackDepth();
  if (!seen.insert(view).second) return;
  const Progress progress = progressOf(view);
  const std::string name = pg::qualifiedRelationName(view);
  const std::string detail =
      view == named ? "" : "Materialized view " + pg::quotedRelationName(named) + " is built on it.";
  const std::string subject = "materialized view " + pg::quotedRelationName(view);
  if (!pg::isPopulated(view)) {
    pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, subject + " has not been populated", detail,
               "Run REFRESH MATERIALIZED VIEW " + name + ';'});
  }
  if (progress.state == State::Paused) {
    pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, subject + " is paused", detail,
               "Run CALL kept.resume(" + pg::quoteLiteral(name) + ");"});
  }
  if (catalog::requireDeclaration(view).maintain != catalog::Maintain::Async) return;
  for (const Oid leaf : progress.leaves) {
    if (catalog::isKept(leaf)) requireMaintained(leaf, named, seen);
  }
}

// A restart can outdate one, and a worker may not have come to it yet.
void reviewImmediateViews() {
  static pg::Remembered<bool, bool> outdated;
  if (XactReadOnly || IsolationUsesXactSnapshot() || pg::isWriting()) return;
  if (GetTopTransactionIdIfAny() == InvalidTransactionId &&
      outdated.to(true, [] { return immediate::anyOutdated(); }))
    immediate::reviewAllLater();
}

void syncViews(std::optional<Oid> view, std::int64_t timeout) {
  if (view) {
    catalog::requireVisible(*view);
    catalog::requireDeclaration(*view);
  }
  awaitFills(view, timeout);
  reviewImmediateViews();
  awaitViews(view, timeout);
  partitions::awaitStaleness(view, timeout);
  pg::call(AcceptInvalidationMessages);
  if (!view) return;
  raiseIfFailed(*view);
  std::set<Oid> seen;
  requireMaintained(*view, *view, seen);
}

}  // namespace
}  // namespace kept::maintain

KEPT_FUNCTION(kept_sync) {
  using namespace kept;  // NOLINT(google-build-using-namespace)
  pg::call(PreventCommandDuringRecovery, "kept.sync");
  catalog::requireMatchingVersion();
  if (PG_ARGISNULL(1)) pg::raise({ERRCODE_NULL_VALUE_NOT_ALLOWED, "the timeout must not be null"});
  maintain::syncViews(PG_ARGISNULL(0) ? std::nullopt : std::optional(PG_GETARG_OID(0)),
                      pg::timeoutOf(PG_GETARG_DATUM(1)));
  PG_RETURN_VOID();
}

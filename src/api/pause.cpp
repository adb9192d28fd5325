// kept.pause and kept.resume. Both only change the view's saved progress, and its worker follows.
#include "catalog/declaration/declaration.hpp"
#include "catalog/rights.hpp"
#include "feed/sync/commit.hpp"
#include "pg/names.hpp"
#include "view/status.hpp"

#include "pg/postgres.hpp"

namespace kept::api {
namespace {

Oid lockAsyncView(FunctionCallInfo fcinfo, const char* routine) {
  if (PG_ARGISNULL(0))
    pg::raise({ERRCODE_NULL_VALUE_NOT_ALLOWED, std::string(routine) + " needs a materialized view"});
  const Oid view = PG_GETARG_OID(0);
  catalog::lockOwned(view, routine, ExclusiveLock);
  if (catalog::requireDeclaration(view).maintain == catalog::Maintain::Async) return view;
  pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
             "materialized view " + pg::quotedRelationName(view) + " has no worker to pause or resume",
             "Only an 'async' view has one.", "Change kept.maintain with ALTER MATERIALIZED VIEW ... SET."});
}

void changeState(Oid view, catalog::Progress& progress, catalog::State state) {
  // The rows of a view in error are of no version that its worker could go on from.
  if (progress.state == catalog::State::Error) progress.version = nullptr;
  progress.state = state;
  progress.error = {};
  catalog::announceProgress(view, progress);
  feed::notifyWorkerAtCommit();
}

void pauseView(Oid view) {
  catalog::Progress progress = catalog::progressOf(view);
  if (progress.state == catalog::State::Paused || progress.state == catalog::State::Unpopulated) return;
  progress.lsn = view::versionOf(view, progress);
  changeState(view, progress, catalog::State::Paused);
}

void resumeView(Oid view) {
  catalog::Progress progress = catalog::progressOf(view);
  if (progress.state == catalog::State::Paused || progress.state == catalog::State::Error)
    changeState(view, progress, catalog::State::Hydrating);
}

}  // namespace
}  // namespace kept::api

KEPT_FUNCTION(kept_pause) {
  kept::api::pauseView(kept::api::lockAsyncView(fcinfo, "kept.pause"));
  PG_RETURN_VOID();
}

KEPT_FUNCTION(kept_resume) {
  kept::api::resumeView(kept::api::lockAsyncView(fcinfo, "kept.resume"));
  PG_RETURN_VOID();
}

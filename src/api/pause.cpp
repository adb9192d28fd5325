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
  if (catalog::requireDeclaration(view).maintain.hasWorker()) return view;
  pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
             "materialized view " + pg::quotedRelationName(view) + " has no worker to pause or resume",
             "Only an 'async' view has one.", "Change kept.maintain with ALTER MATERIALIZED VIEW ... SET."});
}

void changeState(Oid view, catalog::Progress& progress, catalog::State state) {
  // The rows of a view in error are of no version that its worker could go on from.
  if (progress.state == catalog::State::Error) progress.version = nullptr;
  progress.state = state;
  if (state != catalog::State::Paused) progress.error = {};
  catalog::announceProgress(view, progress);
  feed::notifyWorkerAtCommit();
}

}  // namespace
}  // namespace kept::api

using namespace kept;

KEPT_FUNCTION(kept_pause) {
  const Oid view = api::lockAsyncView(fcinfo, "kept.pause");
  catalog::Progress progress = catalog::progressOf(view);
  if (progress.state == catalog::State::Paused || progress.state == catalog::State::Unpopulated)
    PG_RETURN_VOID();
  progress.lsn = view::versionOf(view, progress);
  api::changeState(view, progress, catalog::State::Paused);
  PG_RETURN_VOID();
}

KEPT_FUNCTION(kept_resume) {
  const Oid view = api::lockAsyncView(fcinfo, "kept.resume");
  catalog::Progress progress = catalog::progressOf(view);
  if (progress.state == catalog::State::Paused || progress.state == catalog::State::Error)
    api::changeState(view, progress, catalog::State::Hydrating);
  PG_RETURN_VOID();
}

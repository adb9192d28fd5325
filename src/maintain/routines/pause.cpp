// kept.pause and kept.resume. Both only change the view's row in the ledger, and its worker follows.
#include "catalog/declaration.hpp"
#include "catalog/rights.hpp"
#include "maintain/commit.hpp"
#include "maintain/status.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {
namespace {

Oid lockAsyncView(FunctionCallInfo fcinfo, const char* routine) {
  pg::call(PreventCommandIfReadOnly, routine);
  if (PG_ARGISNULL(0))
    pg::raise({ERRCODE_NULL_VALUE_NOT_ALLOWED, std::string(routine) + " needs a materialized view"});
  const Oid view = PG_GETARG_OID(0);
  catalog::requireOwned(view);
  pg::call(LockRelationOid, view, ExclusiveLock);
  if (catalog::requireDeclaration(view).maintain == catalog::Maintain::Async) return view;
  pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
             "materialized view " + pg::quotedRelationName(view) + " has no worker to pause or resume",
             "Only an 'async' view has one.", "Change kept.maintain with ALTER MATERIALIZED VIEW ... SET."});
}

void changeState(Oid view, Progress& progress, State state) {
  // The rows of a view in error are of no version that its worker could go on from.
  if (progress.state == State::Error) progress.version = nullptr;
  progress.state = state;
  progress.error = {};
  announceProgress(view, progress);
  pokeWorkerAtCommit();
}

void pauseView(Oid view) {
  Progress progress = progressOf(view);
  if (progress.state == State::Paused || progress.state == State::Unpopulated) return;
  progress.lsn = versionOf(view, progress);
  changeState(view, progress, State::Paused);
}

void resumeView(Oid view) {
  Progress progress = progressOf(view);
  if (progress.state == State::Paused || progress.state == State::Error)
    changeState(view, progress, State::Hydrating);
}

}  // namespace
}  // namespace kept::maintain

KEPT_FUNCTION(kept_pause) {
  kept::maintain::pauseView(kept::maintain::lockAsyncView(fcinfo, "kept.pause"));
  PG_RETURN_VOID();
}

KEPT_FUNCTION(kept_resume) {
  kept::maintain::resumeView(kept::maintain::lockAsyncView(fcinfo, "kept.resume"));
  PG_RETURN_VOID();
}

// Gives restored views the REFRESH that their dump lacked. See maintain/restored.hpp.
#include <set>

#include "catalog/readers.hpp"
#include "declare/refresh.hpp"
#include "declare/utility.hpp"
#include "maintain/commit.hpp"
#include "maintain/immediate/review.hpp"
#include "maintain/lifecycle.hpp"
#include "maintain/restored.hpp"
#include "maintain/worker/process.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
PGDLLEXPORT void kept_restorer_main(Datum argument);
}

namespace kept::declare {
namespace {

constexpr int kLockMilliseconds = 100;  // well under deadlock_timeout

void fillRestored(Oid view) {
  const auto brief = pg::lockPatience(kLockMilliseconds);
  pg::call(LockRelationOid, view, ExclusiveLock);
  if (!maintain::awaitsFill(view)) return;
  maintain::reportActivity("filling " + pg::qualifiedRelationName(view));
  bool keepable = false;
  const auto error = pg::trySubtransaction([&] {
    checkFirstFill(view);
    keepable = true;
    refreshRows(view);
  });
  if (!error) return;
  if (error->cancels() || error->code() == ERRCODE_LOCK_NOT_AVAILABLE) throw pg::Error(*error);
  pg::log("could not fill restored materialized view " + pg::quotedRelationName(view) + ": " + error->what());
  maintain::markFillFailed(view, error->report(),
                           keepable || error->code() == ERRCODE_INSUFFICIENT_PRIVILEGE);
}

void reviewAll() {
  const auto brief = pg::lockPatience(kLockMilliseconds);
  const auto error = maintain::tryTransact([] { maintain::immediate::reviewAllLater(); });
  if (error && !error->transient()) throw pg::Error(*error);
}

// After a lock or a cancel, the worker starts another process for that view and those that read it.
void fillAll() {
  std::vector<Oid> views;
  std::set<Oid> put_off;
  const auto attempt = [](FunctionRef<void()> body) {
    const auto error = maintain::tryTransact(body);
    if (error && !error->transient()) throw pg::Error(*error);
    return !error;
  };
  attempt([&] { views = maintain::viewsReadyToFill(); });
  for (const Oid view : views) {
    if (put_off.contains(view) || attempt([&] { fillRestored(view); })) continue;
    maintain::transact([&] {
      std::ranges::copy(catalog::materializedReaders({view}), std::inserter(put_off, put_off.end()));
    });
  }
}

}  // namespace

void noteRestoredIndex(Utility& utility) {
  const RangeVar* name = pg::as<IndexStmt>(utility.statement())->relation;
  const Oid relation = pg::call(RangeVarGetRelidExtended, name, NoLock, RVR_MISSING_OK, nullptr, nullptr);
  utility.proceed();
  if (!IsBinaryUpgrade && maintain::awaitsFill(relation)) maintain::noteRestoreAtCommit();
}

}  // namespace kept::declare

void kept_restorer_main(Datum reviews) {
  kept::pg::entry([&] {
    kept::maintain::connectChild();
    kept::maintain::readFailedViews();
    DatumGetBool(reviews) ? kept::declare::reviewAll() : kept::declare::fillAll();
  });
}

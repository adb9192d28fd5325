// Gives restored views the REFRESH that their dump lacked. See view/restored.hpp.
#include <set>

#include "catalog/readers.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/process/process.hpp"
#include "view/lifecycle.hpp"
#include "view/mode.hpp"
#include "view/restored.hpp"
#include "worker/restore/restore_watch.hpp"

#include "pg/postgres.hpp"

namespace kept::worker {
namespace {

constexpr int kLockMilliseconds = 100;  // well under deadlock_timeout

void fillRestored(Oid view) {
  const auto brief = pg::lockTimeout(kLockMilliseconds);
  pg::call(LockRelationOid, view, ExclusiveLock);
  if (!view::awaitsFill(view)) return;
  pg::reportActivity("filling " + pg::qualifiedRelationName(view));
  bool keepable = false;
  const auto error = pg::trySubtransaction([&] {
    view::checkFirstFill(view);
    keepable = true;
    view::refreshRows(view);
  });
  if (!error) return;
  if (error->cancels() || error->code() == ERRCODE_LOCK_NOT_AVAILABLE) throw pg::Error(*error);
  pg::log("could not fill restored materialized view " + pg::quotedRelationName(view) + ": " + error->what());
  view::markFillFailed(view, error->report(), keepable || error->code() == ERRCODE_INSUFFICIENT_PRIVILEGE);
}

void reviewAll() {
  const auto brief = pg::lockTimeout(kLockMilliseconds);
  pg::tolerateTransient(
      pg::tryTransact([] { std::ranges::for_each(view::modes, &view::Mode::reviewAtCommit); }));
}

// After a lock or a cancel, the worker starts another process for that view and those that read it.
void fillAll() {
  std::vector<Oid> views;
  std::set<Oid> put_off;
  const auto attempt = [](FunctionRef<void()> body) { return pg::tolerateTransient(pg::tryTransact(body)); };
  attempt([&] { views = view::viewsReadyToFill(); });
  for (const Oid view : views) {
    if (put_off.contains(view) || attempt([&] { fillRestored(view); })) continue;
    pg::transact([&] {
      std::ranges::copy(catalog::materializedReaders({view}), std::inserter(put_off, put_off.end()));
    });
  }
}

void runRestoreTask(Datum reviews) {
  pg::connectTask();
  view::readFailedViews();
  DatumGetBool(reviews) ? reviewAll() : fillAll();
}

}  // namespace

const pg::TaskKind kRestoreTask{"pg_kept restorer", runRestoreTask, 1};

}  // namespace kept::worker

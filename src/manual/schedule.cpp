#include "manual/schedule.hpp"

#include <set>

#include "catalog/extension_version.hpp"
#include "catalog/readers.hpp"
#include "manual/refresh_stale.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/process/process.hpp"
#include "view/errors/row_search.hpp"
#include "view/status.hpp"

#include "pg/postgres.hpp"

namespace kept::manual {
namespace {

constexpr int kSourceLockMilliseconds = 100;  // well under deadlock_timeout
constexpr Timestamp kShortestRefreshPause = 100 * pg::kMillisecond;
constexpr Timestamp kPauseAfterLock = pg::kSecond;

void runRefreshTask(Datum argument);

// Two, so that one long refresh does not delay the database's other views.
constexpr pg::TaskKind kRefreshTask{"pg_kept refresher", runRefreshTask, 2, true};

using Schedule = std::multimap<Timestamp, Oid>;

std::optional<Timestamp> dueTimeOf(Oid view) {
  const auto declaration = catalog::readDeclaration(view);
  return declaration && pg::isPopulated(view) ? view::nextRefresh(*declaration, catalog::progressOf(view))
                                              : std::nullopt;
}

Schedule readSchedule() {
  Schedule schedule;
  if (!OidIsValid(pg::extensionSchema()) || catalog::versionMismatch()) return schedule;
  for (const Oid view : catalog::keptViews("refresh_every")) {
    if (const auto due = dueTimeOf(view)) schedule.emplace(*due, view);
  }
  return schedule;
}

// The view's lock keeps two refreshes apart. Answers whether it could be had.
bool refreshIfDue(Oid view) {
  if (!pg::call(ConditionalLockRelationOid, view, ExclusiveLock)) return false;
  const Timestamp start = pg::clockNow();
  if (dueTimeOf(view).value_or(DT_NOEND) > start) return true;
  pg::reportActivity("refreshing " + pg::qualifiedRelationName(view));
  const auto brief = pg::lockTimeout(kSourceLockMilliseconds);
  const auto error = pg::trySubtransaction([&] { refreshStale(view, catalog::requireDeclaration(view)); });
  if (error && error->transient() && !error->cancels()) throw pg::Error(*error);
  catalog::Progress progress = catalog::progressOf(view);
  if (error && error->what() != progress.error.message)
    pg::log("could not refresh materialized view " + pg::quotedRelationName(view) + ": " + error->what());
  progress.error = error ? error->report() : pg::Report();
  // The search may take about as long as the refresh did.
  catalog::saveErrorRows(
      view, error ? view::findErrorRows(view, progress.error, 2 * pg::kSecond + pg::clockNow() - start)
                  : catalog::ErrorRows{});
  progress.clock = start;
  if (!error) progress.last_refreshed = start;
  catalog::saveProgress(view, progress);
  return true;
}

// The most overdue. But a view waits for one that it reads, if that is due too.
Schedule::iterator nextToRefresh(Schedule& due) {
  std::vector<Oid> views;
  for (const auto& [time, view] : due) views.push_back(view);
  std::set<Oid> readers;
  pg::transact(
      [&] { std::ranges::copy(catalog::materializedReaders(views), std::inserter(readers, readers.end())); });
  const auto next =
      std::ranges::find_if(due, [&](const auto& entry) { return !readers.contains(entry.second); });
  return next != due.end() ? next : due.begin();
}

// Of the views that are not in `passed_over`.
void callForFirstOf(const Schedule& schedule, const std::set<Oid>& passed_over, Timestamp not_before) {
  const Timestamp now = pg::clockNow();
  for (const auto& [time, view] : schedule) {
    pg::callTask(kRefreshTask,
                 std::max(time, passed_over.contains(view) ? now + kPauseAfterLock : not_before));
    if (!passed_over.contains(view)) return;
  }
}

void runRefreshTask(Datum /*argument*/) {
  pg::connectTask();
  Schedule schedule;
  pg::transact([&] { schedule = readSchedule(); });
  Schedule due(schedule.begin(), schedule.upper_bound(pg::clockNow()));
  std::set<Oid> locked;
  for (bool leaves = false; !due.empty() && !leaves;) {
    const Oid view = due.extract(nextToRefresh(due)).mapped();
    std::erase_if(schedule, [&](const auto& entry) { return entry.second == view; });
    callForFirstOf(schedule, {}, pg::clockNow() + kPauseAfterLock);  // in case this one takes long
    bool done = false;
    if (!pg::tolerateTransient(pg::tryTransact([&] { done = refreshIfDue(view); })) || !done)
      locked.insert(view);
    pg::reportActivity("");
    pg::offerProcess(true);
    leaves = pg::mustLeave(true);
  }
  pg::takeCalls();
  pg::transact([&] { schedule = readSchedule(); });
  callForFirstOf(schedule, locked, pg::clockNow() + kShortestRefreshPause);
}

}  // namespace

void callRefreshTask() { callForFirstOf(readSchedule(), {}, 0); }

}  // namespace kept::manual

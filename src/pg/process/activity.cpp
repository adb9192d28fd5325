#include "pg/process/activity.hpp"

#include <array>
#include <utility>

#include "pg/postgres.hpp"

extern "C" {
#include "utils/backend_progress.h"
#include "utils/backend_status.h"
}

namespace kept::pg {
namespace {

// The first counter holds the relation, the phase and the pid. The pid tells it from what an earlier
// process left behind, since a new one does not clear its counters.
constexpr std::array kCounters{PGSTAT_NUM_PROGRESS_PARAM - 3, PGSTAT_NUM_PROGRESS_PARAM - 2,
                               PGSTAT_NUM_PROGRESS_PARAM - 1};
constexpr int kPhaseShift = 32;
constexpr int kPidShift = 36;
constexpr int kPhaseMask = 15;

ActivityReport* innermost_report = nullptr;

const PgBackendStatus& backendStatusAt(int index) {
#if PG_VERSION_NUM >= 160000
  return call(pgstat_get_local_beentry_by_index, index)->backendStatus;
#else
  return call(pgstat_fetch_stat_local_beentry, index)->backendStatus;
#endif
}

}  // namespace

std::vector<Activity> activities() {
  std::vector<Activity> found;
  const int count = call(pgstat_fetch_stat_numbackends);
  for (int index = 1; index <= count; ++index) {
    const PgBackendStatus& backend = backendStatusAt(index);
    const int64* counters = backend.st_progress_param + kCounters.front();
    if (backend.st_databaseid != MyDatabaseId || counters[0] >> kPidShift != backend.st_procpid) continue;
    found.push_back({backend.st_procpid, static_cast<Oid>(counters[0]),
                     static_cast<Activity::Phase>((counters[0] >> kPhaseShift) & kPhaseMask), counters[1],
                     counters[2], backend.st_userid});
  }
  return found;
}

ActivityReport::ActivityReport(Oid relation)
    : activity_{MyProcPid, relation}, outer_(std::exchange(innermost_report, this)) {
  publish();
}

ActivityReport::~ActivityReport() {
  innermost_report = outer_;
  activity_ = outer_ != nullptr ? outer_->activity_ : Activity{};
  publish();
}

void ActivityReport::enter(Activity::Phase phase) {
  if (innermost_report == nullptr) return;
  innermost_report->activity_.phase = phase;
  expect(0);
}

void ActivityReport::expect(double rows) {
  if (innermost_report == nullptr) return;
  innermost_report->activity_.rows_done = 0;
  innermost_report->activity_.rows_expected = static_cast<std::int64_t>(std::min(rows, 1e18));
  innermost_report->publish();
}

void ActivityReport::countRow() {
  if (innermost_report == nullptr) return;
  pgstat_progress_update_param(kCounters[1], ++innermost_report->activity_.rows_done);
}

void ActivityReport::publish() const {
  const int64 identity = int64{activity_.pid} << kPidShift |
                         static_cast<int64>(activity_.phase) << kPhaseShift | activity_.relation;
  const std::array<int64, kCounters.size()> values{identity, activity_.rows_done, activity_.rows_expected};
  pgstat_progress_update_multi_param(kCounters.size(), kCounters.data(), values.data());
}

}  // namespace kept::pg

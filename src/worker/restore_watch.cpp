#include "worker/restore_watch.hpp"

#include "immediate/review.hpp"
#include "pg/handles.hpp"
#include "view/restored.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "executor/spi.h"
}

namespace kept::worker {
namespace {

// pg_restore -j has no connection for a moment, between its serial and its parallel part.
constexpr Timestamp kQuiet = pg::kSecond;
constexpr Timestamp kShortestPause = 100 * pg::kMillisecond;
constexpr Timestamp kLongestPause = 10 * pg::kSecond;

std::optional<pg::Child> restorer;

// A script's session counts only while it writes, as it may stay on in an application's pool.
int findRestoringSession(int session) {
  const std::string sessions =
      "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND "
      "(application_name = 'pg_restore' OR backend_xid IS NOT NULL AND pid = " +
      std::to_string(session) + ')';
  pg::call(SPI_connect);
  const pg::Finally finish([] { SPI_finish(); });
  pg::call(SPI_execute, sessions.c_str(), true, 1);
  bool null = false;
  return SPI_processed == 0
             ? 0
             : DatumGetInt32(pg::call(SPI_getbinval, SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &null));
}

}  // namespace

void RestoreWatch::lookAgain() {
  if (std::exchange(settled_, false)) pause_ = not_before_ = 0;
  last_seen_at_work_ = pg::clockNow();
}

bool RestoreWatch::restoreIsOver(feed::Station& station) {
  const int session = station.restoring;
  station.awaited_restore = findRestoringSession(session);
  const bool at_work = station.awaited_restore != 0;
  if (at_work) last_seen_at_work_ = pg::clockNow();
  return !at_work && (session == 0 || pg::clockNow() >= last_seen_at_work_ + kQuiet);
}

void RestoreWatch::step(feed::Station& station) {
  if (settled_ || (restorer && restorer->running()) || pg::clockNow() < not_before_) return;
  bool due = false;
  const auto error = pg::tryTransact([&] {
    if (station.review_due.exchange(false)) reviewing_ = true;
    due = reviewing_ = reviewing_ && immediate::anyOutdated();
    settled_ = !due && view::viewsAwaitingFill().empty();
    if (settled_ || due || !restoreIsOver(station)) return;
    due = !view::viewsReadyToFill().empty();
    settled_ = !due;
  });
  if (!due && !error) return;
  if (error && !error->transient()) pg::warn(error->report());
  if (due)
    restorer = pg::Child::start("kept_restorer_main", "pg_kept restorer", "pg_kept restorer",
                                BoolGetDatum(reviewing_), MyDatabaseId);
  station.lacks_restorer = due && !restorer;
  pause_ = std::clamp(2 * pause_, kShortestPause, kLongestPause);
  not_before_ = pg::clockNow() + pause_;
}

void stopRestorer() {
  if (restorer) restorer->stop();
}

}  // namespace kept::worker

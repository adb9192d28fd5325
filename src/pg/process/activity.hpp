// Shows other sessions how far this process has come with a relation, through the counters that every
// backend has for pg_stat_progress_*. It takes only those that no command of PostgreSQL's uses, since
// it may run inside one. Off with track_activities.
#pragma once

#include <vector>

#include "pg/fwd.hpp"

namespace kept::pg {

struct Activity {
  enum class Phase { BuildingState, ComputingRows, ReadingStoredRows, WritingChanges };

  int pid = 0;
  Oid relation = 0;
  Phase phase = Phase::BuildingState;
  std::int64_t rows_done = 0;
  std::int64_t rows_expected = 0;
  Oid role = 0;  // of the session
};

// Those of this database.
std::vector<Activity> activities();

class ActivityReport : boost::noncopyable {
 public:
  explicit ActivityReport(Oid relation);
  ~ActivityReport();

  // These speak for the innermost report, and do nothing where there is none.
  static void enter(Activity::Phase phase);
  static void expect(double rows);
  static void countRow();

 private:
  void publish() const;

  Activity activity_;
  ActivityReport* outer_;
};

}  // namespace kept::pg

// The rows and states of a view's next query, computed in a session while the view is still being maintained.
//
// It serves where there is no replacement that is kept current, as for CREATE OR REPLACE. Its rows are only
// in a bag, and its states are spare ones beside the view's. No worker or trigger can see either, so the
// session watches the sources and runs the change rules itself.
#pragma once

#include "maintain/update/update.hpp"
#include "partitions/lifecycle.hpp"
#include "store/write_watch.hpp"

namespace kept::maintain {

// What a view is to become.
struct Successor {
  const Query* query;  // as the view's rule will hold it
  catalog::Declaration declaration;
  store::ColumnTypes columns;
};

class StandIn {
 public:
  // Computes the query. The program and the layout are the successor's.
  StandIn(Program& program, const Successor& successor, const partitions::LayoutPtr& layout);

  // They are handed over once.
  std::shared_ptr<store::RowBag> takeRows() { return std::move(rows_); }

  // Moves on to a new snapshot, and adds the change to `rows`. If the query has no rule for that, or one
  // fails, it answers false and is of no further use. A 'manual' one stays where it is.
  bool catchUp(store::RowBag& rows);

  [[nodiscard]] const Progress& progress() const { return progress_; }
  [[nodiscard]] const std::optional<partitions::Baseline>& baseline() const { return baseline_; }

 private:
  [[nodiscard]] bool is(catalog::Maintain maintain) const {
    return program_.declaration.maintain == maintain;
  }
  void noteVersion();
  void add(delta::Row row, delta::Weight weight, store::RowBag& rows);
  bool advance(store::RowBag& rows);

  Program& program_;
  store::ColumnTypes columns_;
  store::WriteWatch watch_;
  std::shared_ptr<store::RowBag> rows_;
  Progress progress_;
  std::optional<partitions::Baseline> baseline_;  // for a 'manual' view
};

}  // namespace kept::maintain

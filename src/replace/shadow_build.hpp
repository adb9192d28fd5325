// The rows and states of a view's next query, computed in a session while the view is still being maintained.
//
// It serves where there is no replacement that is kept current, as for CREATE OR REPLACE. Its rows are only
// in a bag, and its states are spare ones beside the view's. No worker or trigger can see either, so the
// session watches the sources and runs the change rules itself.
#pragma once

#include "feed/wal/write_watch.hpp"
#include "manual/survey.hpp"
#include "view/writer.hpp"

namespace kept::replace {

// What a view is to become.
struct NewDefinition {
  const Query* query;  // as the view's rule will hold it
  catalog::Declaration declaration;
  ColumnTypes columns;
};

class ShadowBuild {
 public:
  // Computes the query. The program and the layout are the new definition's.
  ShadowBuild(engine::Program& program, const NewDefinition& definition, const stats::LayoutPtr& layout);

  // They are handed over once.
  std::shared_ptr<RowBag> takeRows() { return std::move(rows_); }

  // Moves on to a new snapshot, and adds the change to `rows`. If the query has no rule for that, or one
  // fails, it answers false and is of no further use. A 'manual' one stays where it is.
  bool catchUp(RowBag& rows);

  [[nodiscard]] const catalog::Progress& progress() const { return progress_; }
  [[nodiscard]] const std::optional<manual::Baseline>& baseline() const { return baseline_; }

 private:
  [[nodiscard]] bool isManual() const { return !program_.declaration.maintain.followsChanges(); }
  void noteVersion();
  void add(delta::Row row, delta::Weight weight, RowBag& rows);
  bool advance(RowBag& rows);

  engine::Program& program_;
  ColumnTypes columns_;
  feed::WriteWatch watch_;
  std::shared_ptr<RowBag> rows_;
  catalog::Progress progress_;
  std::optional<manual::Baseline> baseline_;  // for a 'manual' view
};

}  // namespace kept::replace

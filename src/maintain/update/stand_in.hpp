// The rows and states of a view's next query, computed in a session while the view is still being maintained.
//
// It serves where there is no replacement that a worker keeps current, as for CREATE OR REPLACE. Its rows
// are only in a bag, and its states are spare ones beside the view's. No worker can see either, so the
// session runs the change rules itself, on changes that a worker has decoded.
#pragma once

#include "feed/transaction.hpp"
#include "maintain/update/update.hpp"
#include "pg/handles.hpp"

namespace kept::maintain {

class StandIn {
 public:
  // Computes the query. The program is the view's next, and `columns` are those that it will then have.
  // `timeout` limits each wait for the worker.
  StandIn(Program& program, store::ColumnTypes columns, std::string worker, Timestamp timeout);

  // They are handed over once.
  std::shared_ptr<store::RowBag> takeRows() { return std::move(rows_); }

  // Moves on to a version that the worker reaches after the call, and adds the change to `rows`. If it
  // cannot, as after a TRUNCATE or a change with no old row, it answers false and is of no further use.
  bool catchUp(store::RowBag& rows);

  [[nodiscard]] const Progress& progress() const { return progress_; }

 private:
  [[nodiscard]] bool haveChangesRetained() const;
  void add(delta::Row row, delta::Weight weight, store::RowBag& rows);
  bool advanceBy(const feed::Transaction& changes, store::RowBag& rows);

  Program& program_;
  store::ColumnTypes columns_;
  std::string worker_;
  Timestamp timeout_;
  bool retained_;              // whether workers keep the changes for it
  pg::HeldSnapshot snapshot_;  // the first, which keeps vacuum from the rows of every later version
  std::shared_ptr<store::RowBag> rows_;
  Progress progress_;
};

}  // namespace kept::maintain

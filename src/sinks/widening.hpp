// A view's replacement appends columns that the tables of its sinks already have.
//
// A row of the view that stays the same is null in them, and is not passed on. So where a table holds a
// value there, such as a default, the sink must write that row too. Those are found while the view is still
// being maintained: the ones that the table has now, and any that the sink writes from now on.
#pragma once

#include "feed/wal/write_watch.hpp"
#include "sinks/writer.hpp"

namespace kept::sinks {

class Widening {
 public:
  explicit Widening(Oid view) : view_(view) {}

  // `columns` are those that the view will have. The caller holds ShareUpdateExclusiveLock on it.
  void prepare(const ColumnTypes& columns);
  void catchUp();

  // The keys at which the sink's table may then differ from the view, as removed rows of the sink's present
  // columns. Null if they are not known.
  [[nodiscard]] const Rows* doubtfulKeys(const std::string& sink) const;

 private:
  Oid view_;
  std::optional<feed::WriteWatch> watch_;
  std::map<std::string, Rows> keys_;
};

// The names of the view's columns that a sink has yet to take, as far as its target has them too.
std::vector<std::string> columnsToTake(const catalog::DeclaredSink& sink, const ColumnTypes& columns);

}  // namespace kept::sinks

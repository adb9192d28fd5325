// What would make a kept view's rows the wanted ones, while it goes on being written, and so may they.
// They are compared whole once. After that, catching up costs what has changed.
#pragma once

#include "feed/wal/write_watch.hpp"
#include "row/row_bag.hpp"
#include "stats/tally.hpp"

namespace kept::replace {

class RowDifference {
 public:
  // The wanted rows are those in the bag and, if there is one, in the view `wanted`. They may have further
  // columns, which count as null in `view`. Both views must be locked against rewrites. A measurement is
  // kept at the rows of `view`.
  RowDifference(Oid view, Oid wanted, std::shared_ptr<RowBag> rows, stats::Measurement* measurement);

  // Makes it the difference under a new snapshot.
  void catchUp();

  [[nodiscard]] const std::shared_ptr<RowBag>& rows() const { return rows_; }

 private:
  using Visitor = stats::Measurement::Visitor;
  void takeIn(Oid relation, FunctionRef<void(Visitor)> scan);

  std::vector<Oid> views_;  // `view` is the first
  std::shared_ptr<RowBag> rows_;
  stats::Measurement* measurement_;
  feed::WriteWatch watch_;
};

}  // namespace kept::replace

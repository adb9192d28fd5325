// What would make a kept view's rows the wanted ones, while it goes on being written, and so may they.
// They are compared whole once. After that, catching up costs what has changed.
#pragma once

#include "partitions/fields/measurement.hpp"
#include "store/row_bag.hpp"
#include "store/write_watch.hpp"

namespace kept::maintain {

class RowDifference {
 public:
  // The wanted rows are those in the bag and, if there is one, in the view `wanted`. They may have further
  // columns, which count as null in `view`. Both views must be locked against rewrites. A measurement is
  // kept at the rows of `view`.
  RowDifference(Oid view, Oid wanted, std::shared_ptr<store::RowBag> rows,
                partitions::Measurement* measurement);

  // Makes it the difference under a new snapshot.
  void catchUp();

  [[nodiscard]] const std::shared_ptr<store::RowBag>& rows() const { return rows_; }

 private:
  using Visitor = partitions::Measurement::Visitor;
  void takeIn(Oid relation, FunctionRef<void(Visitor)> scan);

  std::vector<Oid> views_;  // `view` is the first
  std::shared_ptr<store::RowBag> rows_;
  partitions::Measurement* measurement_;
  store::WriteWatch watch_;
};

}  // namespace kept::maintain

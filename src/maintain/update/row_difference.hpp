// What would make a kept view's rows the wanted ones, while it goes on being written, and so may they.
//
// They are compared whole once. After that only the pages that the WAL shows to have been written are
// read, under the last snapshot and under a new one. So catching up costs what has changed since.
#pragma once

#include "partitions/fields/measurement.hpp"
#include "pg/handles.hpp"
#include "store/page_ranges.hpp"
#include "store/row_bag.hpp"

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
  // All that the snapshot does not see is logged after `position`.
  struct Mark {
    Lsn position;
    std::unique_ptr<pg::HeldSnapshot> snapshot;
  };

  [[nodiscard]] Mark mark() const;
  void scan(Oid relation, const store::PageRanges& pages, const Mark& at, store::Weight weight,
            partitions::Measurement::Visitor visit) const;
  // Takes in how these pages have changed, from nothing if there is no mark before.
  void follow(Oid relation, const store::PageRanges& pages, const Mark* before, const Mark& after);

  std::vector<Oid> views_;  // `view` is the first
  std::shared_ptr<store::RowBag> rows_;
  partitions::Measurement* measurement_;
  Mark last_;
};

}  // namespace kept::maintain

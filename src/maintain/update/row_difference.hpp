// What would make one kept view's rows those of another, while both go on being written.
//
// The two are compared whole once. After that only the pages that the WAL shows to have been written are
// read, under the last snapshot and under a new one. So catching up costs what has changed since.
#pragma once

#include "pg/handles.hpp"
#include "store/page_ranges.hpp"
#include "store/row_bag.hpp"

namespace kept::maintain {

class RowDifference {
 public:
  // `wanted` may have further columns, which count as null in `view`. Both must be locked against rewrites.
  RowDifference(Oid view, Oid wanted);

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
  void add(Oid relation, const store::PageRanges& pages, const Mark& at, store::Weight weight);

  Oid view_;
  Oid wanted_;
  std::shared_ptr<const store::RowFormat> format_;
  std::shared_ptr<store::RowBag> rows_;
  Mark last_;
};

}  // namespace kept::maintain

#include "planner/old_snapshots.hpp"

#include "pg/handles.hpp"

#include "pg/postgres.hpp"

namespace kept::planner {

bool hasNewerNotNull(Oid view) {
  if (!ActiveSnapshotSet() || !IsMVCCSnapshot(GetActiveSnapshot())) return false;
  for (int number = 1;; ++number) {
    const pg::CachedRow column(ATTNUM, view, number);
    if (!column) return false;
    const TransactionId writer = HeapTupleHeaderGetXmin(column.tuple()->t_data);
    if (column.form<FormData_pg_attribute>()->attnotnull &&
        pg::call(XidInMVCCSnapshot, writer, GetActiveSnapshot()) &&
        !TransactionIdIsCurrentTransactionId(writer))
      return true;
  }
}

}  // namespace kept::planner

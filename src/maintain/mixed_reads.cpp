#include "maintain/mixed_reads.hpp"

#include "pg/names.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {
namespace {

FullXid overwriter = 0;
std::map<Oid, FullXid> writers_before;  // of the views that `overwriter` wrote over

}  // namespace

void noteOverwrite(Oid view, const Progress& progress) {
  if (!IsolationUsesXactSnapshot()) return;
  if (std::exchange(overwriter, feed::currentXid()) != feed::currentXid()) writers_before.clear();
  if (progress.saved_by != 0 && progress.saved_by != overwriter) writers_before[view] = progress.saved_by;
}

void refuseMixedRead(Oid view) {
  const auto before = writers_before.find(view);
  if (before == writers_before.end() ||
      U64FromFullTransactionId(GetTopFullTransactionIdIfAny()) != overwriter || !ActiveSnapshotSet() ||
      feed::Version::of(GetActiveSnapshot()).sees(before->second))
    return;
  pg::raise({ERRCODE_T_R_SERIALIZATION_FAILURE,
             "could not serialize access due to concurrent update of materialized view " +
                 pg::quotedRelationName(view),
             "This transaction has refreshed or replaced rows that are newer than its snapshot.",
             "Commit first, then read the view."});
}

}  // namespace kept::maintain

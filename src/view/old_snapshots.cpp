#include "view/old_snapshots.hpp"

#include <set>

#include "catalog/declaration/bindings.hpp"
#include "catalog/families.hpp"
#include "pg/names.hpp"
#include "row/version.hpp"

#include "pg/postgres.hpp"

namespace kept::view {
namespace {

FullXid overwriter = 0;
std::set<Oid> overwritten;  // by that transaction, and not yet found to be whole

// Whether one snapshot sees a row that the other, if there is one, does not.
bool seesMore(Relation relation, Snapshot snapshot, Snapshot other) {
  return pg::guard([&] {
    TupleTableSlot* row = table_slot_create(relation, nullptr);
    TableScanDesc scan = table_beginscan(relation, snapshot, 0, nullptr);
    bool found = false;
    while (!found && table_scan_getnextslot(scan, ForwardScanDirection, row))
      found = other == nullptr || !table_tuple_satisfies_snapshot(relation, row, other);
    table_endscan(scan);
    ExecDropSingleTupleTableSlot(row);
    return found;
  });
}

// Writers of an immediate view's groups leave no other sign than the rows themselves.
bool othersHaveWritten(Oid table) {
  const pg::OpenRelation relation(table, AccessShareLock);
  if (!RELKIND_HAS_STORAGE(relation->rd_rel->relkind)) return false;
  const pg::HeldSnapshot own(pg::call(GetTransactionSnapshot));
  const pg::UseSnapshot latest(pg::call(GetLatestSnapshot));
  GetActiveSnapshot()->curcid = own.get()->curcid;
  return seesMore(relation.get(), own.get(), GetActiveSnapshot()) ||
         seesMore(relation.get(), GetActiveSnapshot(), own.get());
}

// Whether the view was missing for the active snapshot, or unpopulated, or in another file.
bool hadOtherStorage(Oid view) {
  const pg::CachedRow present(RELOID, view);
  const TransactionId writer = HeapTupleHeaderGetXmin(present.tuple()->t_data);
  if (!pg::call(XidInMVCCSnapshot, writer, GetActiveSnapshot()) ||
      TransactionIdIsCurrentTransactionId(writer))
    return false;
  const pg::OpenRelation classes(RelationRelationId, AccessShareLock);
  return pg::guard([&] {
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(view));
    SysScanDesc scan = systable_beginscan(classes.get(), ClassOidIndexId, true, GetActiveSnapshot(), 1, &key);
    HeapTuple row = systable_getnext(scan);
    const auto* then = row != nullptr ? pg::as<FormData_pg_class>(GETSTRUCT(row)) : nullptr;
    const bool other = then == nullptr || !then->relispopulated ||
                       then->relfilenode != present.form<FormData_pg_class>()->relfilenode;
    systable_endscan(scan);
    return other;
  });
}

}  // namespace

void noteOverwrite(Oid view, const catalog::Declaration& declaration) {
  if (!IsolationUsesXactSnapshot()) return;
  if (std::exchange(overwriter, currentXid()) != currentXid()) overwritten.clear();
  overwritten.insert(view);
  for (const catalog::DeclaredSink& sink : declaration.sinks) {
    const Oid target = catalog::boundRelation(sink.target);
    if (!OidIsValid(target)) continue;
    for (const Oid table : catalog::familyOf(target, NoLock)) overwritten.insert(table);
  }
}

bool hasOverwritten(Oid relation) noexcept {
  return overwritten.contains(relation) &&
         U64FromFullTransactionId(GetTopFullTransactionIdIfAny()) == overwriter;
}

void refuseMixedRead(Oid relation) {
  // Maintenance reads under later snapshots than the transaction's.
  if (!ActiveSnapshotSet() || GetActiveSnapshot()->xmax != pg::call(GetTransactionSnapshot)->xmax ||
      GetActiveSnapshot()->xcnt != pg::call(GetTransactionSnapshot)->xcnt)
    return;
  if (std::ranges::none_of(catalog::familyOf(relation, AccessShareLock), othersHaveWritten)) {
    overwritten.erase(relation);
    return;
  }
  const bool view = pg::call(get_rel_relkind, relation) == RELKIND_MATVIEW;
  pg::raise({ERRCODE_T_R_SERIALIZATION_FAILURE,
             std::string("could not serialize access due to concurrent update of ") +
                 (view ? "materialized view " : "table ") + pg::quotedRelationName(relation),
             "This transaction has refreshed or replaced rows that are newer than its snapshot.",
             "Commit first, then read the view."});
}

void refuseReadBeforeFill(Oid view) {
  if (!ActiveSnapshotSet() || !IsMVCCSnapshot(GetActiveSnapshot()) || !hadOtherStorage(view)) return;
  // VACUUM FULL and CLUSTER take the rows along.
  const pg::OpenRelation relation(view, AccessShareLock);
  if (!relation->rd_rel->relispopulated || seesMore(relation.get(), GetActiveSnapshot(), nullptr)) return;
  pg::raise({ERRCODE_T_R_SERIALIZATION_FAILURE,
             "could not serialize access due to concurrent rewrite of materialized view " +
                 pg::quotedRelationName(view),
             "All of its rows are newer than the snapshot.", "Retry the transaction."});
}

}  // namespace kept::view

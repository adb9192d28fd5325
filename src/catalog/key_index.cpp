#include "catalog/key_index.hpp"

#include <tuple>

#include "catalog/columns.hpp"
#include "pg/compat/ddl.hpp"
#include "pg/names.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "access/nbtree.h"
#include "commands/comment.h"
}

namespace kept::catalog {
namespace {

// Tells our indexes from the user's, also after a dump.
constexpr const char* kComment = "pg_kept: a declared key; unique while the key is trusted";

bool isMadeForKey(Oid index) {
  const char* comment = pg::call(GetComment, index, RelationRelationId, 0);
  return comment != nullptr && strcmp(comment, kComment) == 0;
}

// The index that finds the rows of a view with no key is dropped once a key has one of its own.
bool isLocator(Oid index) {
  return pg::relationName(index).find("kept_rows") != std::string::npos && !isMadeForKey(index);
}

bool comparesAsColumn(Relation index, int position, const FormData_pg_attribute* column) {
  const Oid operator_class = pg::call(GetDefaultOpClass, column->atttypid, BTREE_AM_OID);
  return OidIsValid(operator_class) && index->rd_indcollation[position] == column->attcollation &&
         index->rd_opfamily[position] == pg::call(get_opclass_family, operator_class);
}

// Empty unless the index is a plain one.
std::vector<int> plainColumns(Relation view, Relation index) {
  const auto* form = index->rd_index;
  if (index->rd_rel->relam != BTREE_AM_OID ||
      !heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, nullptr))
    return {};
  std::vector<int> columns;
  for (int i = 0; i < form->indnkeyatts; ++i) {
    const int number = form->indkey.values[i];
    if (number < 1 || !comparesAsColumn(index, i, TupleDescAttr(view->rd_att, number - 1))) return {};
    columns.push_back(number);
  }
  return columns;
}

// Read from the catalog: an open index's relcache entry is not always told of a new row version.
KeyIndex describe(Oid index) {
  const pg::CachedRow row(INDEXRELID, index);
  const auto* form = row.form<FormData_pg_index>();
  return {index, form->indisunique, form->indnullsnotdistinct,
          TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row.tuple()->t_data))};
}

bool hasNullableColumn(Oid view, const DeclaredKey& key) {
  return std::ranges::any_of(key.columns, [&](int number) {
    return !pg::CachedRow(ATTNUM, view, number).form<FormData_pg_attribute>()->attnotnull;
  });
}

const char* indexName(Oid view, const DeclaredKey& key) {
  const Oid schema = pg::call(get_rel_namespace, view);
  if (!key.name.empty() && !OidIsValid(pg::call(get_relname_relid, key.name.c_str(), schema)))
    return pg::copyText(key.name);
  if (!key.name.empty()) return pg::call(ChooseRelationName, key.name.c_str(), nullptr, "key", schema, false);
  const std::string name = pg::relationName(view);
  const std::string columns = pg::join(columnNames(columnsOf(view), key.columns), "_");
  return pg::call(ChooseRelationName, name.c_str(), key.primary ? nullptr : columns.c_str(),
                  key.primary ? "pkey" : "key", schema, false);
}

IndexStmt* indexStatement(Oid view, const DeclaredKey& key, bool unique) {
  auto* statement = KEPT_NODE(IndexStmt);
  statement->idxname = pg::copyText(indexName(view, key));
  statement->relation = pg::call(makeRangeVar, nullptr, pg::copyText(pg::relationName(view)), -1);
  statement->accessMethod = pg::copyText("btree");
  statement->idxcomment = pg::copyText(kComment);
  statement->unique = unique;
  statement->nulls_not_distinct = unique && hasNullableColumn(view, key);
  statement->transformed = true;
  for (const std::string& name : columnNames(columnsOf(view), key.columns)) {
    auto* column = KEPT_NODE(IndexElem);
    column->name = pg::copyText(name);
    pg::append(statement->indexParams, column);
  }
  return statement;
}

void changeIndex(Oid view, Oid index, FunctionRef<void(FormData_pg_index&)> change) {
  const pg::OpenRelation indexes(IndexRelationId, RowExclusiveLock);
  HeapTuple tuple = pg::guard([&] { return SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index)); });
  if (tuple == nullptr) pg::raise({ERRCODE_UNDEFINED_OBJECT, "an index was dropped while it was in use"});
  change(*pg::as<FormData_pg_index>(GETSTRUCT(tuple)));
  pg::call(CatalogTupleUpdate, indexes.get(), &tuple->t_self, tuple);
  pg::call(CacheInvalidateRelcacheByRelid, view);  // plans depend on the view, not on its index
  pg::call(CommandCounterIncrement);
}

void clearUnique(Oid view, Oid index) {
  changeIndex(view, index,
              [](FormData_pg_index& form) { form.indisunique = form.indnullsnotdistinct = false; });
}

// A cancelled REINDEX CONCURRENTLY leaves an invalid copy, which may go on refusing duplicates.
void disarmInvalidCopies(Oid view, const std::vector<int>& columns) {
  const pg::OpenRelation relation(view, NoLock);
  for (const Oid oid : pg::each<Oid>(pg::call(RelationGetIndexList, relation.get()))) {
    const pg::OpenRelation index(oid, AccessShareLock);
    if (!index->rd_index->indisvalid && describe(oid).unique &&
        std::ranges::is_permutation(plainColumns(relation.get(), index.get()), columns))
      clearUnique(view, oid);
  }
}

// These two run under a guard.
void readKey(Relation index, TupleTableSlot* row, Datum* values, bool* nulls) {
  for (int i = 0; i < index->rd_index->indnkeyatts; ++i)
    values[i] = slot_getattr(row, index->rd_index->indkey.values[i], &nulls[i]);
}

bool sameKey(Relation index, TupleTableSlot* first, TupleTableSlot* second) {
  Datum values[2][INDEX_MAX_KEYS];
  bool nulls[2][INDEX_MAX_KEYS];
  readKey(index, first, values[0], nulls[0]);
  readKey(index, second, values[1], nulls[1]);
  for (int i = 0; i < index->rd_index->indnkeyatts; ++i) {
    if (nulls[0][i] != nulls[1][i]) return false;
    if (nulls[0][i]) continue;
    FmgrInfo* compare = index_getprocinfo(index, static_cast<AttrNumber>(i + 1), BTORDER_PROC);
    if (DatumGetInt32(FunctionCall2Coll(compare, index->rd_indcollation[i], values[0][i], values[1][i])) != 0)
      return false;
  }
  return true;
}

// Runs under a guard. Walks the index in order, leaving in `row` the next that repeats a key.
bool scanToDuplicate(IndexScanDesc scan, TupleTableSlot* row, TupleTableSlot* previous,
                     MemoryContext scratch) {
  while (index_getnext_slot(scan, ForwardScanDirection, row)) {
    CHECK_FOR_INTERRUPTS();
    MemoryContext outer = MemoryContextSwitchTo(scratch);
    const bool same = !TupIsNull(previous) && sameKey(scan->indexRelation, previous, row);
    MemoryContextSwitchTo(outer);
    MemoryContextReset(scratch);
    if (same) return true;
    ExecCopySlot(previous, row);
  }
  return false;
}

}  // namespace

std::vector<KeyIndex> indexesOf(Oid view, const DeclaredKey& key) {
  const pg::OpenRelation relation(view, NoLock);
  std::vector<std::tuple<bool, bool, Oid>> ranked;
  for (const Oid oid : pg::validIndexesOf(relation.get())) {
    const pg::OpenRelation index(oid, AccessShareLock);
    const std::vector<int> columns = plainColumns(relation.get(), index.get());
    if (std::ranges::is_permutation(columns, key.columns) && !isLocator(oid))
      ranked.emplace_back(!describe(oid).unique, columns != key.columns, oid);
  }
  std::ranges::sort(ranked);
  return mapped(ranked, [](const auto& rank) { return describe(std::get<Oid>(rank)); });
}

bool proves(Oid view, const DeclaredKey& key, const KeyIndex& index) {
  return index.unique && (index.nulls_not_distinct || !hasNullableColumn(view, key));
}

void createKeyIndex(Oid view, const DeclaredKey& key, bool unique) {
  pg::defineIndex(view, indexStatement(view, key, unique));
  pg::call(CommandCounterIncrement);
}

Oid defineUnbuiltKeyIndex(Oid view, const DeclaredKey& key) {
  return pg::defineUnbuiltIndex(view, indexStatement(view, key, false));
}

void dropKeyIndexes(Oid view, const DeclaredKey& key) {
  disarmInvalidCopies(view, key.columns);
  for (const KeyIndex& index : indexesOf(view, key)) {
    if (!isMadeForKey(index.oid)) continue;
    const ObjectAddress address{RelationRelationId, index.oid, 0};
    pg::call(performDeletion, &address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
  }
}

void markUnique(Oid view, const DeclaredKey& key, Oid index, bool hide_from_older) {
  const bool nullable = hasNullableColumn(view, key);
  changeIndex(view, index, [&](FormData_pg_index& form) {
    form.indisunique = true;
    form.indnullsnotdistinct = nullable;
    form.indcheckxmin = form.indcheckxmin || hide_from_older;
  });
}

void markNotUnique(Oid view, Oid index) {
  clearUnique(view, index);
  disarmInvalidCopies(view, plainColumns(pg::OpenRelation(view, NoLock).get(),
                                         pg::OpenRelation(index, AccessShareLock).get()));
}

void hideFromOlderSnapshots(Oid view, Oid index) {
  changeIndex(view, index, [](FormData_pg_index& form) { form.indcheckxmin = true; });
}

void forEachDuplicate(Oid view, Oid index, FunctionRef<bool(Datum*, bool*)> visit) {
  const pg::OpenRelation table(view, NoLock);
  const pg::OpenRelation by_key(index, AccessShareLock);
  const pg::Arena scratch("pg_kept key check");
  TupleTableSlot* row = pg::call(table_slot_create, table.get(), nullptr);
  TupleTableSlot* previous = pg::call(table_slot_create, table.get(), nullptr);
  IndexScanDesc scan = pg::call(pg::beginIndexScan, table.get(), by_key.get(), GetActiveSnapshot(), 0);
  const pg::Finally end([&] {
    index_endscan(scan);
    ExecDropSingleTupleTableSlot(row);
    ExecDropSingleTupleTableSlot(previous);
  });
  pg::call(index_rescan, scan, nullptr, 0, nullptr, 0);
  Datum values[INDEX_MAX_KEYS];
  bool nulls[INDEX_MAX_KEYS];
  while (pg::call(scanToDuplicate, scan, row, previous, scratch.context())) {
    pg::call(readKey, by_key.get(), row, values, nulls);
    if (!visit(values, nulls)) return;
  }
}

std::optional<std::string> findDuplicate(Oid view, Oid index) {
  const pg::UseSnapshot latest(pg::call(GetLatestSnapshot));
  std::optional<std::string> found;
  forEachDuplicate(view, index, [&](Datum* values, bool* nulls) {
    const char* key =
        pg::call(BuildIndexValueDescription, pg::OpenRelation(index, NoLock).get(), values, nulls);
    found = key != nullptr ? key : "";
    return false;
  });
  return found;
}

}  // namespace kept::catalog

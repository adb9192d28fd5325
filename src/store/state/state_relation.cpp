#include "store/state/state_relation.hpp"

#include <iterator>
#include <sstream>

#include "algebra/plan.hpp"
#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "store/indexes.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/heap.h"
#include "catalog/pg_am.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_collation.h"
#include "catalog/toasting.h"
#include "commands/comment.h"
#include "commands/defrem.h"
#include "commands/matview.h"
#include "commands/tablecmds.h"
#include "commands/tablespace.h"
}

namespace kept::store {
namespace {

constexpr std::string_view kPrefix = "kept_state_";

std::string stateName(Oid view, int number) {
  return std::string(kPrefix) + std::to_string(view) + '_' + std::to_string(number);
}

std::string columnName(std::size_t position) { return "c" + std::to_string(position + 1); }

// A state must not keep a type or a collation that the view can do without. The column goes with it, and
// the view's signature has changed by then.
void giveWayToDrops(Oid state, const ColumnTypes& types) {
  for (const Oid catalog : {TypeRelationId, CollationRelationId})
    pg::call(deleteDependencyRecordsForClass, RelationRelationId, state, catalog, DEPENDENCY_NORMAL);
  for (std::size_t i = 0; i < types.size(); ++i) {
    const ObjectAddress column{RelationRelationId, state, static_cast<int>(i + 1)};
    for (const ObjectAddress& used : {ObjectAddress{TypeRelationId, types[i].type, 0},
                                      ObjectAddress{CollationRelationId, types[i].collation, 0}}) {
      if (OidIsValid(used.objectId)) pg::call(recordDependencyOn, &column, &used, DEPENDENCY_AUTO);
    }
  }
  pg::call(CommandCounterIncrement);
}

Oid findState(Oid view, int number) {
  return pg::call(get_relname_relid, stateName(view, number).c_str(), PG_CATALOG_NAMESPACE);
}

bool isState(Oid relation) {
  return pg::call(get_rel_namespace, relation) == PG_CATALOG_NAMESPACE &&
         pg::relationName(relation).starts_with(kPrefix);
}

}  // namespace

bool mayBeState(const RelationData* relation) {
  return relation->rd_rel->relnamespace == PG_CATALOG_NAMESPACE &&
         relation->rd_rel->relkind == RELKIND_MATVIEW;
}

int groupHashPosition(const RelationData* state) {
  return state->rd_att->natts - static_cast<int>(kHiddenColumns);
}

std::vector<Oid> statesOf(Oid view, int first) {
  std::vector<Oid> states;
  while (const Oid state = findState(view, first + static_cast<int>(states.size()))) states.push_back(state);
  return states;
}

Oid createState(Oid view, int number, const ColumnTypes& types, bool has_many_bytes) {
  ColumnTypes all = algebra::concat(types, {{INT8OID}, {INT8OID}, {BYTEAOID}});
  for (ColumnType& type : all) {
    if (holdsRows(type.type)) type = {BYTEAOID};
    type.type = pg::call(getBaseTypeAndTypmod, type.type, &type.modifier);  // or ALTER DOMAIN would check it
    // A collation that the query leaves undecided is never used, but a column must have one.
    if (!OidIsValid(type.collation)) type.collation = pg::call(get_typcollation, type.type);
  }
  TupleDesc columns = descriptorOf(all);
  // The state may then need no TOAST table.
  if (!has_many_bytes) TupleDescAttr(columns, columns->natts - 1)->attstorage = TYPSTORAGE_PLAIN;
  const std::string name = stateName(view, number);
  const Oid state =
      pg::call(heap_create_with_catalog, name.c_str(), PG_CATALOG_NAMESPACE,
               pg::call(get_rel_tablespace, view), InvalidOid, InvalidOid, InvalidOid, BOOTSTRAP_SUPERUSERID,
               HEAP_TABLE_AM_OID, columns, NIL, RELKIND_MATVIEW, RELPERSISTENCE_PERMANENT, false, false,
               ONCOMMIT_NOOP, Datum{0}, false, true, true, InvalidOid, nullptr);
  const ObjectAddress part{RelationRelationId, state, 0};
  const ObjectAddress whole{RelationRelationId, view, 0};
  pg::guard([&] {
    recordDependencyOn(&part, &whole, DEPENDENCY_INTERNAL);
    CommandCounterIncrement();
    NewRelationCreateToastTable(state, Datum{0});
  });
  giveWayToDrops(state, all);
  pg::call(SetMatViewPopulatedState, pg::OpenRelation(state, NoLock).get(), true);
  return state;
}

void addStateIndex(Oid state, const char* label, const char* method,
                   const std::vector<IndexColumn>& columns) {
  List* elements = NIL;
  for (const IndexColumn& column : columns) {
    auto* element = KEPT_NODE(IndexElem);
    element->name = pg::copyText(columnName(column.position));
    if (column.is_span)
      element->opclass = pg::listOf(pg::call(makeString, pg::copyText("kept")),
                                    pg::call(makeString, pg::copyText("span_ops")));
    if (column.descending) element->ordering = SORTBY_DESC;
    if (column.nulls_first != column.descending)
      element->nulls_ordering = column.nulls_first ? SORTBY_NULLS_FIRST : SORTBY_NULLS_LAST;
    pg::append(elements, element);
  }
  const Oid tablespace = pg::call(get_rel_tablespace, state);
  const pg::AsRole owner(BOOTSTRAP_SUPERUSERID);  // the view's may have no rights in the schema kept
  buildIndex(state, label, method, elements,
             pg::call(get_tablespace_name, OidIsValid(tablespace) ? tablespace : MyDatabaseTableSpace));
}

// By their names, which REINDEX CONCURRENTLY passes on.
StateRelations relationsOf(Oid state) {
  StateRelations relations{state};
  const pg::OpenRelation relation(state, AccessShareLock);
  for (const Oid index : pg::validIndexesOf(relation.get())) {
    const std::string name = pg::relationName(index);
    if (name.find("_rows") != std::string::npos) relations.by_hash = index;
    if (name.find("_order") != std::string::npos) relations.by_order = index;
  }
  return relations;
}

void noteWithStates(Oid view, int first, const std::set<std::uint64_t>& notes) {
  std::string text;
  for (const std::uint64_t note : notes) text += std::to_string(note) + ' ';
  if (const Oid state = findState(view, first))
    pg::call(CreateComments, state, RelationRelationId, 0, text.c_str());
  pg::call(CommandCounterIncrement);
}

std::set<std::uint64_t> notesWithStates(Oid view) {
  const char* text = pg::call(GetComment, findState(view, 0), RelationRelationId, 0);
  std::istringstream notes(text != nullptr ? text : "");
  return {std::istream_iterator<std::uint64_t>(notes), {}};
}

void addProbeIndex(Oid state, const std::vector<std::size_t>& columns) {
  const ColumnTypes types = typesOf(pg::OpenRelation(state, AccessShareLock)->rd_att);
  std::vector<IndexColumn> indexed;
  for (const std::size_t column : columns) indexed.push_back({column});
  addStateIndex(state, "probe", fitsInBtree(types[columns.front()]) ? "btree" : "hash", indexed);
}

void dislodgeVacuum(Oid view) {
  std::vector<Oid> relations = statesOf(view);
  relations.push_back(view);
  for (const Oid relation : relations) {
    const pg::CachedRow row(RELOID, relation);
    if (!row) continue;
    for (const Oid part : {relation, row.form<FormData_pg_class>()->reltoastrelid}) {
      if (!OidIsValid(part)) continue;
      pg::call(LockRelationOid, part, ShareUpdateExclusiveLock);
      pg::call(UnlockRelationOid, part, ShareUpdateExclusiveLock);
    }
  }
}

void dropStates(Oid view, int first) {
  for (const Oid state : statesOf(view, first)) {
    const ObjectAddress address{RelationRelationId, state, 0};
    pg::guard([&] {
      deleteDependencyRecordsForClass(RelationRelationId, state, RelationRelationId, DEPENDENCY_INTERNAL);
      CommandCounterIncrement();
      performDeletion(&address, DROP_CASCADE, PERFORM_DELETION_INTERNAL | PERFORM_DELETION_QUIETLY);
    });
  }
}

void moveStates(Oid from, int first, Oid to) {
  dropStates(to);
  int number = 0;
  for (const Oid state : statesOf(from, first)) {
    pg::call(CommandCounterIncrement);
    pg::call(RenameRelationInternal, state, stateName(to, number++).c_str(), true, false);
    pg::call(changeDependencyFor, RelationRelationId, state, RelationRelationId, from, to);
  }
  pg::call(CommandCounterIncrement);
}

bool isInternalRelation(Oid relation) {
  if (pg::call(get_rel_relkind, relation) != RELKIND_MATVIEW) return false;
  return isState(relation) || (pg::call(get_rel_namespace, relation) == pg::extensionSchema() &&
                               OidIsValid(pg::call(getExtensionOfObject, RelationRelationId, relation)));
}

}  // namespace kept::store

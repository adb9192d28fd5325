#include "pg/postgres.hpp"

extern "C" {
#include "commands/explain.h"
#include "nodes/pathnodes.h"
#include "utils/datetime.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#endif
#include "utils/tuplesort.h"
}

namespace kept::pg {

void explainCount(const char* label, std::int64_t count, ExplainState* output) {
  ExplainPropertyInteger(label, nullptr, count, output);
}

Node** jsonInputOf([[maybe_unused]] Node* node) {
#if PG_VERSION_NUM >= 170000
  if (IsA(node, JsonExpr)) return &as<JsonExpr>(node)->formatted_expr;
#endif
  return nullptr;
}

bool readsAsTimestamp(const char* text) {
  char buffer[MAXDATELEN + MAXDATEFIELDS];
  char* fields[MAXDATEFIELDS];
  int kinds[MAXDATEFIELDS];
  int count = 0;
  if (ParseDateTime(text, buffer, sizeof(buffer), fields, kinds, MAXDATEFIELDS, &count) != 0) return false;
  int kind = 0;
  pg_tm time{};
  fsec_t fraction = 0;
  int zone = 0;
#if PG_VERSION_NUM >= 160000
  DateTimeErrorExtra extra{};
  return DecodeDateTime(fields, kinds, count, &kind, &time, &fraction, &zone, &extra) == 0;
#else
  return DecodeDateTime(fields, kinds, count, &kind, &time, &fraction, &zone) == 0;
#endif
}

void forgetNotNull([[maybe_unused]] RelOptInfo* relation) {
#if PG_VERSION_NUM >= 170000
  relation->notnullattnums = nullptr;
#endif
}

bool isJsonExpression([[maybe_unused]] const Node* node) {
#if PG_VERSION_NUM >= 170000
  if (IsA(node, JsonExpr)) return true;
#endif
#if PG_VERSION_NUM >= 160000
  if (IsA(node, JsonConstructorExpr)) return true;
#endif
  return false;
}

#if PG_VERSION_NUM >= 160000

void waivePermissions(Query* query) {
  for (auto* permissions : each<RTEPermissionInfo>(query->rteperminfos)) permissions->requiredPerms = 0;
}

bool ownsRelation(Oid relation, Oid role) { return object_ownercheck(RelationRelationId, relation, role); }

void checkQueryPermissions(Query* query) { ExecCheckPermissions(query->rtable, query->rteperminfos, true); }

Oid roleReading(Query* query, RangeTblEntry* entry) {
  if (entry->perminfoindex == 0) return GetUserId();
  const Oid role = getRTEPermissionInfo(query->rteperminfos, entry)->checkAsUser;
  return OidIsValid(role) ? role : GetUserId();
}

int addTrustedRelation(Query* query, RangeTblEntry* entry) {
  addRTEPermissionInfo(&query->rteperminfos, entry);
  query->rtable = lappend(query->rtable, entry);
  return list_length(query->rtable);
}

bool nextSortedDatum(Tuplesortstate* sort, Datum* copy) {
  bool null = false;
  return tuplesort_getdatum(sort, true, true, copy, &null, nullptr);
}

void markNullable(Var* var, int join_index) { var->varnullingrels = bms_make_singleton(join_index); }

Node* expandJoinAliases(Query* query, Node* expression) {
  return flatten_join_alias_vars(nullptr, query, expression);
}

void updateRow(ResultRelInfo* target, EState* state, ItemPointer row, TupleTableSlot* values,
               Snapshot snapshot) {
  TU_UpdateIndexes indexes = TU_None;
  simple_table_tuple_update(target->ri_RelationDesc, row, values, snapshot, &indexes);
  if (indexes == TU_None || target->ri_NumIndices == 0) return;
  ExecInsertIndexTuples(target, values, state, true, false, nullptr, NIL, indexes == TU_Summarizing);
}

void insertIndexEntries(ResultRelInfo* target, EState* state, TupleTableSlot* values) {
  ExecInsertIndexTuples(target, values, state, false, false, nullptr, NIL, false);
}

#else

void waivePermissions(Query* query) {
  for (auto* entry : each<RangeTblEntry>(query->rtable)) entry->requiredPerms = 0;
}

bool ownsRelation(Oid relation, Oid role) { return pg_class_ownercheck(relation, role); }

void checkQueryPermissions(Query* query) { ExecCheckRTPerms(query->rtable, true); }

Oid roleReading(Query* /*query*/, RangeTblEntry* entry) {
  return OidIsValid(entry->checkAsUser) ? entry->checkAsUser : GetUserId();
}

int addTrustedRelation(Query* query, RangeTblEntry* entry) {
  query->rtable = lappend(query->rtable, entry);
  return list_length(query->rtable);
}

bool nextSortedDatum(Tuplesortstate* sort, Datum* copy) {
  bool null = false;
  return tuplesort_getdatum(sort, true, copy, &null, nullptr);
}

void markNullable(Var* /*var*/, int /*join_index*/) {}

Node* expandJoinAliases(Query* query, Node* expression) { return flatten_join_alias_vars(query, expression); }

void updateRow(ResultRelInfo* target, EState* state, ItemPointer row, TupleTableSlot* values,
               Snapshot snapshot) {
  bool indexes = false;
  simple_table_tuple_update(target->ri_RelationDesc, row, values, snapshot, &indexes);
  if (indexes && target->ri_NumIndices > 0)
    ExecInsertIndexTuples(target, values, state, true, false, nullptr, NIL);
}

void insertIndexEntries(ResultRelInfo* target, EState* state, TupleTableSlot* values) {
  ExecInsertIndexTuples(target, values, state, false, false, nullptr, NIL);
}

#endif

#if PG_VERSION_NUM >= 180000

void expandGroupReferences(Query* query) {
  if (!query->hasGroupRTE) return;
  query->targetList = as<List>(flatten_group_exprs(nullptr, query, as<Node>(query->targetList)));
  query->havingQual = flatten_group_exprs(nullptr, query, query->havingQual);
}

void dropGroupingStep(Query* query) {
  query->groupClause = NIL;
  query->hasGroupRTE = false;
  // Other entries keep their numbers, and the planner passes over one that FROM does not name.
  for (auto* entry : each<RangeTblEntry>(query->rtable)) {
    if (entry->rtekind != RTE_GROUP) continue;
    entry->rtekind = RTE_RESULT;
    entry->groupexprs = NIL;
  }
}

Node* virtualColumnExpression(Relation relation, AttrNumber attribute) {
  if (TupleDescAttr(relation->rd_att, attribute - 1)->attgenerated != ATTRIBUTE_GENERATED_VIRTUAL)
    return nullptr;
  return build_generation_expression(relation, attribute);
}

bool isValidNotNull(TupleDesc descriptor, int attribute) {
  const char state = TupleDescCompactAttr(descriptor, attribute - 1)->attnullability;
  return state == ATTNULLABLE_VALID;
}

void expandEntry(RangeTblEntry* entry, int index, List** variables) {
  expandRTE(entry, index, 0, VAR_RETURNING_DEFAULT, -1, true, nullptr, variables);
}

void noteSortDirection(SortGroupClause* clause) {
  if (OidIsValid(clause->sortop)) get_equality_op_for_ordering_op(clause->sortop, &clause->reverse_sort);
}

void runToCompletion(QueryDesc* query) { standard_ExecutorRun(query, ForwardScanDirection, 0); }

IndexScanDesc beginIndexScan(Relation table, Relation index, Snapshot snapshot, int keys) {
  return index_beginscan(table, index, snapshot, nullptr, keys, 0);
}

#else

void expandGroupReferences(Query* /*query*/) {}

void dropGroupingStep(Query* query) { query->groupClause = NIL; }

Node* virtualColumnExpression(Relation /*relation*/, AttrNumber /*attribute*/) { return nullptr; }

bool isValidNotNull(TupleDesc descriptor, int attribute) {
  return TupleDescAttr(descriptor, attribute - 1)->attnotnull;
}

void expandEntry(RangeTblEntry* entry, int index, List** variables) {
  expandRTE(entry, index, 0, -1, true, nullptr, variables);
}

void noteSortDirection(SortGroupClause* /*clause*/) {}

void runToCompletion(QueryDesc* query) { standard_ExecutorRun(query, ForwardScanDirection, 0, true); }

IndexScanDesc beginIndexScan(Relation table, Relation index, Snapshot snapshot, int keys) {
  return index_beginscan(table, index, snapshot, keys, 0);
}

#endif

}  // namespace kept::pg

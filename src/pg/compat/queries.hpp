// What differs between server versions, for planning and running queries. Part of pg/postgres.hpp.
// These are plain C wrappers: call them under a guard.
#pragma once

#if PG_VERSION_NUM >= 160000
#define KEPT_WALKER(function) function
#define KEPT_MUTATOR(function) function
#else
#define KEPT_WALKER(function) reinterpret_cast<bool (*)()>(reinterpret_cast<void (*)()>(function))
#define KEPT_MUTATOR(function) reinterpret_cast<Node* (*)()>(reinterpret_cast<void (*)()>(function))
#endif

struct ExplainState;
struct RelOptInfo;
struct Tuplesortstate;

namespace kept::pg {

bool ownsRelation(Oid relation, Oid role);
// Raises unless the current user may read what this one query level reads.
void checkQueryPermissions(Query* query);
// The role whose rights apply to a relation of the query.
Oid roleReading(Query* query, RangeTblEntry* entry);
// Appends a relation to the range table. Reading it needs no right: the caller has checked.
int addTrustedRelation(Query* query, RangeTblEntry* entry);
// Has this one query level ask for no right to its relations: the caller has checked.
void waivePermissions(Query* query);
void explainCount(const char* label, std::int64_t count, ExplainState* output);
// Marks a column of a subquery as coming from the nullable side of an outer join.
void markNullable(Var* var, int join_index);
// Replaces the query's references to its own grouping step by the grouped expressions.
void expandGroupReferences(Query* query);
// Removes GROUP BY from a query that no longer refers to its grouping step.
void dropGroupingStep(Query* query);
Node* expandJoinAliases(Query* query, Node* expression);
// The expression of a virtual generated column, or null for any other column.
Node* virtualColumnExpression(Relation relation, AttrNumber attribute);
// False also for a NOT NULL constraint that is NOT VALID.
bool isValidNotNull(TupleDesc descriptor, int attribute);
// A Var for each column of a range table entry, and a null constant for each dropped one.
void expandEntry(RangeTblEntry* entry, int index, List** variables);
// Whether the node is one of SQL/JSON's own, which call no function that the catalog lists.
bool isJsonExpression(const Node* node);
// Where JSON_VALUE and its like have their document; null for any other node.
Node** jsonInputOf(Node* node);

bool readsAsTimestamp(const char* text);

// Keeps the planner from relying on the relation's NOT NULL marks.
void forgetNotNull(RelOptInfo* relation);

void noteSortDirection(SortGroupClause* clause);
void runToCompletion(QueryDesc* query);
// Updates a row that no one else can be changing, and its index entries.
void updateRow(ResultRelInfo* target, EState* state, ItemPointer row, TupleTableSlot* values,
               Snapshot snapshot);
bool nextSortedDatum(Tuplesortstate* sort, Datum* copy);
void insertIndexEntries(ResultRelInfo* target, EState* state, TupleTableSlot* values);
IndexScanDesc beginIndexScan(Relation table, Relation index, Snapshot snapshot, int keys);

}  // namespace kept::pg

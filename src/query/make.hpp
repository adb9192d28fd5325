// Constructors for the parts of PostgreSQL's Query that this folder assembles by hand.
#pragma once

#include "algebra/scalars.hpp"
#include "pg/fwd.hpp"

struct SortGroupClause;

namespace kept::query {

Oid typeOf(const void* expression);
Query* makeSelect();
void addOutput(Query* query, const void* expression);
// Each returns the entry's index in the range table.
int addEntry(Query* query, RangeTblEntry* entry, int columns);
int addSubquery(Query* query, Query* subquery);
int addFunctions(Query* query, List* functions, int columns, bool ordinality);
Node* makeEntryReference(int index);
SortGroupClause* makeSortClause(const algebra::Key& key, unsigned reference);
algebra::Key keyOf(const SortGroupClause* clause, algebra::ColumnId column);

Node* makeIntegerConstant(int value);
Node* makeCall(Oid function, Oid result, List* arguments);
Node* makeAggregate(Oid function, Oid result, const void* argument);  // null for count(*)
Node* makeSubLink(int kind, Query* subquery);
Node* makeAnd(List* conditions);  // null for none
Node* makeOr(List* conditions);

// A copy of the expression for use that many subqueries deeper, or higher if negative.
Node* shifted(const void* expression, int levels);

}  // namespace kept::query

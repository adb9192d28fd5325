// Constructors for the parts of PostgreSQL's Query that this folder assembles by hand.
#pragma once

#include "algebra/scalars.hpp"
#include "pg/fwd.hpp"

struct SortGroupClause;
struct WindowClause;

namespace kept::query {

Oid typeOf(const void* expression);
Oid baseTypeOf(const void* expression);  // below its domains
Query* makeSelect();
void addOutput(Query* query, const void* expression);
// A further output, which counts the rows of FROM in the order that they come in.
void addOrdinality(Query* query);
inline constexpr const char* kOrdinalityWindow = "ordinality";
// Each returns the entry's index in the range table.
int addEntry(Query* query, RangeTblEntry* entry, int columns);
int addSubquery(Query* query, Query* subquery);
int addFunctions(Query* query, List* functions, int columns, bool ordinality);
Node* makeEntryReference(int index);
List* readFrom(Query* query, Query* subquery);  // adds it to FROM, and gives its columns
Query* selectAllFrom(Query* subquery);          // which must count its levels from its new place
SortGroupClause* makeSortClause(const algebra::Key& key, unsigned reference);
algebra::Key keyOf(const SortGroupClause* clause, algebra::ColumnId column);

WindowClause* makeFrame(int options, unsigned number);
Node* makeRankingCall(Oid function);  // such as row_number(), over the first frame

Node* makeIntegerConstant(int value);
Node* makeIntervalConstant(Timestamp microseconds);
Node* makeCall(Oid function, Oid result, List* arguments);
Node* makeAggregate(Oid function, Oid result, const void* argument);  // null for count(*)
Node* makeFloatConstant(double value);
Node* makeCast(const void* value, Oid type, int modifier = -1);
Node* makeCastThroughText(const void* value, Oid type, int form);     // a CoercionForm
Node* makeTest(const char* op, const void* left, const void* right);  // a built-in one, on the left's type
Node* makeTestBy(Oid op, Oid collation, const void* left, const void* right);
Node* makeNegation(const void* number);
Node* makeBooleanTest(const void* condition, int test);  // a BoolTestType
Node* makeCase(const void* condition, const void* then, const void* otherwise = nullptr);
Node* makeCoalesce(const void* value, const void* otherwise);
Node* makeSubLink(int kind, Query* subquery);
List* makeFunctionList(Node* call, int columns = 1);  // for FROM; it marks the call as one that gives a set
Node* makeAnd(List* conditions);                      // null for none
Node* makeOr(List* conditions);
Node* makeNullTest(void* value, bool is_null);

Node* withoutRelabels(const void* expression);  // at its top

// A copy of the expression for use that many subqueries deeper, or higher if negative.
Node* shifted(const void* expression, int levels);

}  // namespace kept::query

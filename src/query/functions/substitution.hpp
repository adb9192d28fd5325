// What stands in place of a call: the body with the arguments in it, and with the rules of a call spelled
// out. A function that gives no set gives its first row or null, and a STRICT one gives nothing for a null.
#pragma once

#include "query/functions/body.hpp"

namespace kept::query {

bool isOneExpression(const Body& body);

// For a call that gives no set.
Node* valueOfCall(const FuncExpr* call, const Body& body);

// For a call that gives a set: a subquery, one level below the call, whose one output is its values.
Query* valuesOfCall(const FuncExpr* call, const Body& body);

// Turns the entry of a function in FROM into a subquery's, with the same columns.
void replaceEntry(RangeTblEntry* entry, const FuncExpr* call, const Body& body);

}  // namespace kept::query

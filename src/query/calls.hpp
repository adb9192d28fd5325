// The functions that a query calls.
#pragma once

#include <vector>

#include "pg/fwd.hpp"

namespace kept::query {

// The functions that an expression node calls itself, with an aggregate's own.
std::vector<Oid> functionsOf(Node* node);

// Raises unless the current user may make the node's own call.
void requireRightToCall(Node* node);

// The body of a function written with RETURN or BEGIN ATOMIC, with default arguments spelled out. Else null.
Node* parsedBodyOf(Oid function);

// False for a function in C, or with a parsed body.
bool hasTextBody(Oid function);

// The nodes of a statement that is parsed but not analyzed, parents first.
std::vector<Node*> rawNodesIn(Node* statement);
const char* stringIn(const void* raw_node);  // null unless it is a string literal

}  // namespace kept::query

// The hashes by which an index of a view's own finds equal values.
#pragma once

#include "query/expressions.hpp"

namespace kept::query {

algebra::Expr makeHash(Oid function, const void* value, Oid collation);

// Of `value = ANY (array)`: the position of the value's hash, and the distinct ones of the elements'.
// Nothing if the operator has no hash.
std::optional<algebra::Equality> positionsOfAny(const Node* test, Expressions& expressions);

}  // namespace kept::query

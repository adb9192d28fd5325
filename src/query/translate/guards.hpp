// A subquery becomes a join, which evaluates it for every row, also where a CASE or an OR would not.
// So what it computes from the outer row is given nulls there, and `k <> 0` still guards `4 / k`.
#pragma once

#include "pg/fwd.hpp"

namespace kept::query {

// An equivalent of a CASE or an OR that has a subquery and no clock; null for any other node.
Node* withGuardedSubqueries(const Node* node);

}  // namespace kept::query

// A subquery, or a comparison with the time, becomes an operator that evaluates it for every row, also where
// a CASE or an OR would not. So what it computes from the outer row is given nulls there, and `k <> 0` still
// guards `4 / k`.
#pragma once

#include "pg/fwd.hpp"

namespace kept::query {

// An equivalent of a CASE or an OR that has either; null for any other node.
Node* withGuards(const Node* node);

}  // namespace kept::query

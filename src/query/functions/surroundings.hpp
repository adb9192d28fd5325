// A body runs as the function's role and under its SET clauses, and written out it runs under its caller's.
// That is the same only where nothing that is left in it can tell them apart.
#pragma once

#include "pg/fwd.hpp"

namespace kept::query {

// Runs in the caller's surroundings. The body's own calls are written out already, where they can be.
bool meansTheSameInCaller(const Query* body, Oid function);

}  // namespace kept::query

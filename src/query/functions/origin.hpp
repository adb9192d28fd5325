// Which function's body a node was written out from, for messages. It is kept as the node's position in
// the text, which PostgreSQL copies but never compares, and takes for unknown when it is negative.
#pragma once

#include "pg/fwd.hpp"

namespace kept::query {

void markOrigin(Query* body, Oid function);

// InvalidOid for a node of the view's own query, and for one of a kind that no message is about.
Oid originOf(const void* node);

}  // namespace kept::query

// Where a query's rows come from.
#pragma once

#include <set>

#include "pg/fwd.hpp"

namespace kept::query {

// Every relation whose rows can reach an analyzed query: through views of either kind, partitions,
// inheritance and sinks. Locks the views among them.
std::set<Oid> upstreamOf(const Query* query);

}  // namespace kept::query

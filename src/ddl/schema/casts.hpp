// Gives a query's outputs their declared types.
#pragma once

#include "catalog/columns.hpp"

namespace kept::ddl {

// An analyzed query whose outputs have these types: `query` if they do already, or else a query
// that selects casts from it. Raises where a cast is not implicit, or would round.
Query* castOutputs(Query* query, const catalog::Columns& declared, const std::string& view_name);

// Gives such a query the calls of kept.check_name that 0.1.0 left out. Answers whether it lacked any.
bool addNameChecks(Query* stored);

}  // namespace kept::ddl

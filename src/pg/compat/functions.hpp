// What differs between server versions, for reading views and the bodies of SQL functions.
#pragma once

#include "pg/fwd.hpp"

namespace kept::pg {

// The plain view that the rewriter has put this subquery in place of, if any.
Oid viewBehind(const RangeTblEntry* entry);

// The expressions that the columns of a join's or a grouping step's entry stand for.
List* expressionsBehind(const RangeTblEntry* entry);

}  // namespace kept::pg

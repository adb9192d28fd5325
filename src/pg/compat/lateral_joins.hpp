// Before version 16 the planner can test an equality too early. If one side reads both inputs of a left join,
// and the other a relation on which the join's lateral input depends, it is tested in that input too. A row
// that fails it there comes back padded with nulls, and may then pass.
#pragma once

#include "pg/fwd.hpp"

namespace kept::pg {

// Makes such equalities plain tests. The right input of each left join must be one range table entry.
void keepEqualitiesAboveLateralJoins(Query* query);

}  // namespace kept::pg

// kept.exact_reads: a statement reads each kept view's query in place of its stored rows.
#pragma once

#include "pg/fwd.hpp"

namespace kept::planner {

extern bool exact_reads;

void installExactReads();
void beforeExactReadsChange(bool value, void* extra);  // the setting's assign hook

// In place, at every level of a statement that is about to be planned.
void readQueriesInstead(Query* statement);

}  // namespace kept::planner

// The executor's permission hook, which every way of starting to read a relation passes through.
#pragma once

#include "pg/fwd.hpp"

namespace kept::pg {

// `check` is called for each materialized view that a statement reads, once PostgreSQL has found
// the reader's rights sufficient. It refuses by throwing.
void onMaterializedViewRead(void (*check)(Oid view));

}  // namespace kept::pg

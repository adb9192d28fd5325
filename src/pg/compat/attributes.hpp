// Writes rows of pg_attribute, as ALTER TABLE ... ADD COLUMN would.
#pragma once

#include "pg/fwd.hpp"

struct TupleDescData;

namespace kept::pg {

// Each of `added` has its attnum. The caller raises relnatts before the next command.
void insertAttributes(Oid relation, TupleDescData* added);

}  // namespace kept::pg

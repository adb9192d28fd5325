// Tells users the schemas of their queries and views.
#pragma once

#include "ddl/schema/schema.hpp"

namespace kept::ddl {

// Raises unless the current user may run the analyzed query.
void requireReadable(const Query* query);

// The inferred schema of a query that the user may run, with repeated names made distinct.
Schema schemaOfQuery(const Query* query);

}  // namespace kept::ddl

// A column can have become NOT NULL, or have been appended as that, after a reader's snapshot was taken.
// The rows which that snapshot sees may then have nulls in it, or end before it.
#pragma once

#include "pg/fwd.hpp"

namespace kept::planner {

// Whether the view has such a column for the active snapshot.
bool hasNewerNotNull(Oid view);

}  // namespace kept::planner

// The two steps of REFRESH, for a kept view that the caller has under ExclusiveLock.
#pragma once

#include <cstdint>

#include "pg/fwd.hpp"

namespace kept::ddl {

// For a view with no rows, whose label was taken unchecked, as a restore's must be.
void checkFirstFill(Oid view);

// Returns the number of rows.
std::uint64_t refreshRows(Oid view);

}  // namespace kept::ddl

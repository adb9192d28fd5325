// Tests on what every server has.
#pragma once

#include "pg/fwd.hpp"

namespace kept::pg {

// Made by initdb, and so by no user or extension.
bool isBuiltIn(Oid object);
bool isInteger(Oid type);

}  // namespace kept::pg

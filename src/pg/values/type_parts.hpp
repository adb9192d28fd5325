// The types that a value is made of.
#pragma once

#include "algebra/function_ref.hpp"
#include "pg/fwd.hpp"

namespace kept::pg {

// Visits the type itself, and at any depth those of its elements, bounds and fields, each below its domains.
void forEachTypeIn(Oid declared, FunctionRef<void(Oid)> visit);
bool containsType(Oid declared, FunctionRef<bool(Oid)> matches);

}  // namespace kept::pg

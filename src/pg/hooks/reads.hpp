// The executor's permission hook, which every way of starting to read a relation passes through.
#pragma once

#include "pg/fwd.hpp"

namespace kept::pg {

// `check` is called for each relation that a statement reads, once PostgreSQL has found the reader's rights
// sufficient. It runs for every statement, so it enters C++ itself, where it has anything to do.
void onRead(void (*check)(Oid relation, char kind));

}  // namespace kept::pg

// SERIALIZABLE tracks the reads and writes of materialized views only from PostgreSQL 16 on. These make up
// for that on 15, with the whole view as the unit, and do nothing on later versions.
#pragma once

#include "pg/fwd.hpp"

namespace kept::pg {

// Whether this transaction is SERIALIZABLE on a server that needs the two calls below.
bool mustTrackViewAccess() noexcept;

// Each may raise 40001. A write is reported after its rows are written.
void trackViewRead(Oid view);
void trackViewWrite(Oid view);

}  // namespace kept::pg

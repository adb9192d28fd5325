// How far the WAL has come. Not for a standby.
#pragma once

#include "pg/fwd.hpp"

namespace kept::feed {

Lsn flushedPosition();
Lsn insertPosition();  // the end of the last record
Lsn flushAll();        // up to the insert position, which it returns

}  // namespace kept::feed

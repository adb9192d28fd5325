// The sink task's background process: at most one in a database, and only while a sink needs it.
#pragma once

#include "pg/fwd.hpp"

namespace kept::sinks {

// Has the sink task look for work once this transaction commits, starting it if need be.
void callSinkTaskAtCommit();

// For workers, outside a transaction: now and then, starts a sink task that is needed and missing.
void superviseSinkTask();

}  // namespace kept::sinks

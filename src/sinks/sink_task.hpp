// The sink task serves a database's foreign sinks, and repairs the local ones that are in error. It is a
// background process, at most one in a database, and runs only while a sink needs it and the pool has room.
#pragma once

namespace kept::sinks {

// Has the sink task look for work once this transaction commits, starting it if need be.
void callSinkTaskAtCommit();

void callAnySinkTask();  // at once, and only if the database has one

// For workers, outside a transaction: now and then, starts a sink task that is needed and missing.
void superviseSinkTask();

}  // namespace kept::sinks

// Serves a database's foreign sinks, and repairs the local sinks that are in error.
#pragma once

namespace kept::sinks {

bool sinkTaskIsNeeded();  // in a transaction

// Outside a transaction. Returns when no sink needs it any more.
void runSinkTask();

}  // namespace kept::sinks

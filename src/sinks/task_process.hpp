// The courier's background process: at most one in a database, and only while a sink needs it.
#pragma once

#include "pg/fwd.hpp"

namespace kept::sinks {

// Has the courier look for work once this transaction commits, starting it if need be.
void callCourierAtCommit();

// For workers, outside a transaction: now and then, starts a courier that is needed and missing.
void superviseCourier();

void stopCourier(Oid database);

}  // namespace kept::sinks

#pragma once

namespace kept::pg {

// To the system. The C library keeps what large values were freed from, if anything small lies beyond it.
void returnFreeMemory();

}  // namespace kept::pg

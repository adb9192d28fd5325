// Asks the postmaster for shared memory, while the library is being preloaded.
#pragma once

#include <cstddef>

namespace kept::pg {

struct SharedSegment {
  const char* name;  // also of a tranche of one lock
  std::size_t (*bytes)();
  void (*attach)(void* space, bool is_new);  // called again after a crash
};

void reserveSharedMemory(const SharedSegment& segment);

}  // namespace kept::pg

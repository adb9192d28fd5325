// Asks the postmaster for shared memory, while the library is being preloaded.
#pragma once

#include <cstddef>

#include "pg/fwd.hpp"

struct LWLock;

namespace kept::pg {

struct SharedSegment {
  const char* name;  // also of a tranche of one lock
  std::size_t (*bytes)();
  void (*attach)(void* space, bool is_new);  // called again after a crash
};

void reserveSharedMemory(const SharedSegment& segment);

LWLock* lockOfSegment(const char* name);  // while the segment is attached

// Holds a segment's lock, exclusively.
class SegmentLock : boost::noncopyable {
 public:
  explicit SegmentLock(LWLock* lock);
  ~SegmentLock();

 private:
  LWLock* lock_;
};

}  // namespace kept::pg

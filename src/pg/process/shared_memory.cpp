#include "pg/process/shared_memory.hpp"

#include "pg/error.hpp"

#include "pg/postgres.hpp"

namespace kept::pg {
namespace {

std::vector<SharedSegment> segments;
shmem_request_hook_type next_request = nullptr;
shmem_startup_hook_type next_startup = nullptr;

void requestSegments() {
  if (next_request != nullptr) next_request();
  for (const SharedSegment& segment : segments) {
    RequestAddinShmemSpace(segment.bytes());
    RequestNamedLWLockTranche(segment.name, 1);
  }
}

void attachSegments() {
  if (next_startup != nullptr) next_startup();
  LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
  for (const SharedSegment& segment : segments) {
    bool found = false;
    void* space = ShmemInitStruct(segment.name, segment.bytes(), &found);
    segment.attach(space, !found);
  }
  LWLockRelease(AddinShmemInitLock);
}

}  // namespace

void reserveSharedMemory(const SharedSegment& segment) {
  segments.push_back(segment);
  if (segments.size() > 1) return;
  next_request = std::exchange(shmem_request_hook, requestSegments);
  next_startup = std::exchange(shmem_startup_hook, attachSegments);
}

LWLock* lockOfSegment(const char* name) { return &GetNamedLWLockTranche(name)->lock; }

SegmentLock::SegmentLock(LWLock* lock) : lock_(lock) { LWLockAcquire(lock_, LW_EXCLUSIVE); }

// An error has reset the count of held interrupts, which releasing a lock lowers.
SegmentLock::~SegmentLock() {
  if (InterruptHoldoffCount == 0) HOLD_INTERRUPTS();
  cleanUp([this] { LWLockRelease(lock_); });
}

}  // namespace kept::pg

#include "feed/wal/position.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/xlog_internal.h"
}

namespace kept::feed {

Lsn flushedPosition() { return GetFlushRecPtr(nullptr); }

// The insert position skips the header of a page that no record has reached, and cannot be flushed.
Lsn insertPosition() {
  const Lsn position = GetXLogInsertRecPtr();
  if (XLogSegmentOffset(position, wal_segment_size) == SizeOfXLogLongPHD) return position - SizeOfXLogLongPHD;
  return position % XLOG_BLCKSZ == SizeOfXLogShortPHD ? position - SizeOfXLogShortPHD : position;
}

Lsn flushAll() {
  const Lsn end = insertPosition();
  pg::call(XLogFlush, end);
  return end;
}

}  // namespace kept::feed

// How much WAL a worker's slot may retain.
#pragma once

#include <optional>

#include "pg/fwd.hpp"

namespace kept::feed {

extern int max_retained_wal_mb;

struct WalLimit {
  Lsn bytes;
  bool by_disk;  // it is less than the setting
};

// For a slot that now retains this much: kept.max_retained_wal, or less where the disk would fill first.
// Nothing if the setting says so.
std::optional<WalLimit> walLimitFor(Lsn retained);

}  // namespace kept::feed

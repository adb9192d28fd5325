#include "feed/wal/wal_limit.hpp"

#include <filesystem>

#include "pg/postgres.hpp"

extern "C" {
#include "access/xlog_internal.h"
}

namespace kept::feed {

int max_retained_wal_mb = 16 * 1024;

std::optional<WalLimit> walLimitFor(Lsn retained) {
  if (max_retained_wal_mb < 0) return std::nullopt;
  const Lsn setting = static_cast<Lsn>(max_retained_wal_mb) << 20U;
  std::error_code unknown;
  const std::filesystem::space_info disk = std::filesystem::space(XLOGDIR, unknown);
  if (unknown) return WalLimit{setting, false};
  // A fifth stays free, so that there is time for a checkpoint before only a tenth is.
  const Lsn room = retained + disk.available - std::min<Lsn>(retained + disk.available, disk.capacity / 5);
  // On a disk that is that full with other things, giving up a small slot would free nothing.
  const Lsn kept_anyway = std::max(
      std::min<Lsn>(static_cast<Lsn>(max_wal_size_mb) << 20U, disk.capacity / 20), Lsn{2} * wal_segment_size);
  const Lsn by_disk = std::max(room, kept_anyway);
  return WalLimit{std::min(setting, by_disk), by_disk < setting};
}

}  // namespace kept::feed

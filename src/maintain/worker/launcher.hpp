// The launcher starts the workers that are asked for, starts again those that fail, and keeps their
// slots from filling the disk.
#pragma once

namespace kept::maintain {

extern int max_retained_wal_mb;

void registerLauncher();

}  // namespace kept::maintain

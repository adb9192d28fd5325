// The launcher starts the workers that are asked for, starts again those that fail, and keeps their
// slots from filling the disk.
#pragma once

namespace kept::worker {

void registerLauncher();

}  // namespace kept::worker

// The launcher starts the workers that are asked for, starts again those that fail, and keeps their
// slots from filling the disk.
#pragma once

#include "pg/process/tasks.hpp"

namespace kept::worker {

extern const pg::TaskKind kLauncherTask;
extern const pg::TaskKind kWorkerTask;  // its argument is the number of its worker slot

}  // namespace kept::worker

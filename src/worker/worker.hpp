// kept.maintain = 'async', and its processes.
#pragma once

#include "pg/process/tasks.hpp"

namespace kept::worker {

void addMode();

extern const pg::TaskKind kLauncherTask;
extern const pg::TaskKind kWorkerTask;  // its argument is the number of its worker slot

}  // namespace kept::worker

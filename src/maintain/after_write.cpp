#include "maintain/after_write.hpp"

#include "partitions/statistics.hpp"
#include "sinks/sinks.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {

bool afterWrite(const ViewWrite& write) {
  write.change != nullptr ? partitions::updateStatistics(write.view, *write.change)
                          : partitions::rebuildStatistics(write.view);
  const Lsn before = XactLastRecEnd;
  sinks::follow(write.view, write.declaration, write.change);
  return XactLastRecEnd != before;
}

}  // namespace kept::maintain

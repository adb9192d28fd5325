#include "maintain/update/after_write.hpp"

#include "partitions/fields/statistics.hpp"
#include "partitions/fields/unstored.hpp"
#include "sinks/sinks.hpp"
#include "store/written_pages.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {

bool afterWrite(const ViewWrite& write) {
  if (partitions::hasUnstoredStatistics(write.declaration)) {
    store::takeWrittenPages(write.view);
  } else if (write.change != nullptr) {
    partitions::updateStatistics(write.view, *write.change);
  } else {
    partitions::rebuildStatistics(write.view);
  }
  const Lsn before = XactLastRecEnd;
  sinks::follow(write.view, write.declaration, write.change);
  return XactLastRecEnd != before;
}

}  // namespace kept::maintain

#include "view/after_write.hpp"

#include "sinks/sinks.hpp"
#include "stats/statistics.hpp"
#include "stats/unstored.hpp"
#include "store/written_pages.hpp"

#include "pg/postgres.hpp"

namespace kept::view {

bool afterWrite(const ViewWrite& write) {
  if (stats::hasUnstoredStatistics(write.declaration)) {
    store::takeWrittenPages(write.view);
  } else if (write.change != nullptr) {
    stats::updateStatistics(write.view, *write.change);
  } else {
    stats::rebuildStatistics(write.view);
  }
  const Lsn before = XactLastRecEnd;
  sinks::follow(write.view, write.declaration, write.change);
  return XactLastRecEnd != before;
}

}  // namespace kept::view

#include "stats/consumer.hpp"

#include "catalog/tables/system_table.hpp"
#include "stats/statistics.hpp"
#include "stats/target_order.hpp"
#include "stats/unstored.hpp"
#include "store/written_pages.hpp"
#include "view/consumer.hpp"

namespace kept::stats {
namespace {

class StatisticsConsumer final : public view::Consumer {
  bool follow(const view::Change& change) override {
    if (hasUnstoredStatistics(change.declaration)) {
      store::takeWrittenPages(change.view);
    } else if (change.rows != nullptr) {
      updateStatistics(change.view, *change.rows);
    } else {
      change.from_empty ? rebuildStatistics(change.view) : rebuildOutdatedStatistics(change.view);
    }
    return false;
  }

  bool arrange(Oid view, delta::Producer rows, Sink sink) override {
    inTargetOrder(view, rows, sink);
    return true;
  }

  void forget(Oid view) override {
    if (catalog::systemTableOid(kTargetLedger) != 0) eraseStatistics(view);
  }
};

}  // namespace

void addConsumer() { view::consumers.push_back(std::make_unique<StatisticsConsumer>()); }

}  // namespace kept::stats

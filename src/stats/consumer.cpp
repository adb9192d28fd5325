// Statistics follow every write of a view.
#include "view/consumer.hpp"
#include "row/row_sort.hpp"
#include "stats/statistics.hpp"
#include "store/written_pages.hpp"

#include "pg/postgres.hpp"

namespace kept::stats {
namespace {

// A fill lays each target's rows side by side, so that reading one target reads few pages.
void inTargetOrder(Oid view, delta::Producer rows, delta::Sink sink) {
  const LayoutPtr layout = layoutOf(view);
  if (!layout->partitioned()) return rows(sink);
  const RowFormat format(layout->columns);
  FieldValues values(*layout);
  RowSort sort(format);
  std::uint64_t position = 0;
  rows([&](Row row, Weight weight) {
    sort.add(SortKey() << values.targetOf(row) << ++position, row, weight);
  });
  sort.forEach(sink);
}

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

  void forget(Oid view) override { eraseStatistics(view); }
};

}  // namespace

void addConsumer() { view::consumers.push_back(std::make_unique<StatisticsConsumer>()); }

}  // namespace kept::stats

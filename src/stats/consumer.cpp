// Statistics follow every write of a view.
#include "view/consumer.hpp"
#include "pg/process/memory_budget.hpp"
#include "row/packer.hpp"
#include "stats/statistics.hpp"
#include "store/written_pages.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "port/pg_bswap.h"
#include "utils/tuplesort.h"
}

namespace kept::stats {
namespace {

// A fill lays each target's rows side by side, so that reading one target reads few pages.
void inTargetOrder(Oid view, delta::Producer rows, delta::Sink sink) {
  const LayoutPtr layout = layoutOf(view);
  if (!layout->partitioned()) return rows(sink);
  const pg::Arena memory("pg_kept target order");
  const pg::InContext in_memory(memory);
  const RowFormat format(layout->columns);
  FieldValues values(*layout);
  Tuplesortstate* sort = pg::call(tuplesort_begin_datum, BYTEAOID, ByteaLessOperator, InvalidOid, false,
                                  operatorBudgetKb(), nullptr, TUPLESORT_NONE);
  std::string image;
  std::uint64_t position = 0;  // keeps the query's order within a target
  rows([&](Row row, Weight weight) {
    format.encode(row, image);
    Packer item;
    item << std::uint32_t{0} << values.targetOf(row) << pg_hton64(++position) << weight << image;
    std::string bytes = item.bytes();
    SET_VARSIZE(bytes.data(), bytes.size());
    pg::call(tuplesort_putdatum, sort, PointerGetDatum(bytes.data()), false);
  });
  pg::call(tuplesort_performsort, sort);

  RowBuffer row(format.width());
  std::string target;
  for (Datum item = 0; pg::call(pg::nextSortedDatum, sort, &item); pfree(DatumGetPointer(item))) {
    pg::checkForInterrupts();
    Weight weight = 0;
    Unpacker({VARDATA(DatumGetPointer(item)), VARSIZE(DatumGetPointer(item)) - VARHDRSZ}) >> target >>
        position >> weight >> image;
    format.decode(image.data(), row);
    sink(row.row(), weight);
  }
  pg::call(tuplesort_end, sort);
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

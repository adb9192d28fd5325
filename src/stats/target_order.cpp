#include "stats/target_order.hpp"

#include "catalog/tables/records.hpp"
#include "pg/process/memory_budget.hpp"
#include "stats/fields/layout.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_operator.h"
#include "port/pg_bswap.h"
#include "utils/tuplesort.h"
}

namespace kept::stats {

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

}  // namespace kept::stats

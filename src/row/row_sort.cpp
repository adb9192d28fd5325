// In the sort, a row is a bytea of its key, its position, its image and a trailer.
#include "row/row_sort.hpp"

#include "pg/process/memory_budget.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "port/pg_bswap.h"
#include "utils/tuplesort.h"
}

namespace kept {
namespace {

struct Trailer {
  std::size_t image_length;
  Weight weight;
};

template <class Value>
std::string_view bytesIn(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace

RowSort::RowSort(const RowFormat& format) : format_(format) {
  const pg::InContext in_sort(memory_);
  sort_ = pg::call(tuplesort_begin_datum, BYTEAOID, ByteaLessOperator, InvalidOid, false, operatorBudgetKb(),
                   nullptr, TUPLESORT_NONE);
  image_.reserve(64);  // on the heap, where it is aligned
}

void RowSort::add(std::string_view key, Row row, Weight weight) {
  format_.encode(row, image_);
  item_.assign(VARHDRSZ, '\0').append(key).append(bytesIn(pg_hton64(++position_))).append(image_);
  item_.append(bytesIn(Trailer{image_.size(), weight}));
  SET_VARSIZE(item_.data(), item_.size());
  pg::call(tuplesort_putdatum, sort_, PointerGetDatum(item_.data()), false);
}

void RowSort::forEach(Sink sink) {
  const pg::InContext in_sort(memory_);
  pg::call(tuplesort_performsort, sort_);
  RowBuffer row(format_.width());
  for (Datum item = 0; pg::call(pg::nextSortedDatum, sort_, &item); pfree(DatumGetPointer(item))) {
    pg::checkForInterrupts();
    const char* end = DatumGetPointer(item) + VARSIZE(DatumGetPointer(item)) - sizeof(Trailer);
    Trailer trailer{};
    std::memcpy(&trailer, end, sizeof(trailer));
    image_.assign(end - trailer.image_length, end);
    format_.decode(image_.data(), row);
    sink(row.row(), trailer.weight);
  }
  pg::call(tuplesort_end, sort_);
}

}  // namespace kept

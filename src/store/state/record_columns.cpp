#include "store/state/record_columns.hpp"

#include "row/packed_records.hpp"
#include "row/packer.hpp"

namespace kept::store {

std::unique_ptr<RecordColumns> RecordColumns::among(const RowFormat& format, std::size_t width) {
  std::vector<std::pair<std::size_t, Oid>> columns;
  for (std::size_t i = 0; i < format.width(); ++i) {
    if (format.value(i).holdsRows()) columns.emplace_back(i, format.types()[i].type);
  }
  return columns.empty() ? nullptr : std::make_unique<RecordColumns>(std::move(columns), width);
}

Row RecordColumns::convert(Row row, Converted& into, FunctionRef<Datum(Datum, Oid)> conversion) const {
  into.memory.reset();
  const pg::InContext in_row(into.memory);
  for (std::size_t i = 0; i < into.row.values.size(); ++i) into.row.set(i, row.values[i], row.nulls[i]);
  for (const auto& [position, type] : columns_) {
    if (!row.nulls[position]) into.row.values[position] = conversion(row.values[position], type);
  }
  return into.row.row();
}

Row RecordColumns::packed(Row row) {
  return convert(row, packed_, [](Datum value, Oid type) { return byteaOf(packRecords(value, type)); });
}

Row RecordColumns::unpacked(Row row) {
  return convert(row, unpacked_, [](Datum value, Oid /*type*/) { return unpackRecords(bytesOf(value)); });
}

}  // namespace kept::store

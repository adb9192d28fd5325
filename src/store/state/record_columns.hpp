// Converts a state's rows to and from their stored form, in which values of row types are packed.
#pragma once

#include "pg/memory.hpp"
#include "row/row_format.hpp"

namespace kept::store {

class RecordColumns {
 public:
  // Null if none of the leading columns, whose format this is, holds rows.
  static std::unique_ptr<RecordColumns> among(const RowFormat& format, std::size_t width);

  RecordColumns(std::vector<std::pair<std::size_t, Oid>> columns, std::size_t width)
      : columns_(std::move(columns)), packed_(width), unpacked_(width) {}

  // Each result is valid until the next call of the same function.
  Row packed(Row row);
  Row unpacked(Row row);

 private:
  struct Converted {
    explicit Converted(std::size_t width) : row(width) {}

    RowBuffer row;
    pg::Arena memory{"pg_kept records"};
  };

  Row convert(Row row, Converted& into, FunctionRef<Datum(Datum, Oid)> conversion) const;

  std::vector<std::pair<std::size_t, Oid>> columns_;  // positions and types
  Converted packed_;
  Converted unpacked_;
};

}  // namespace kept::store

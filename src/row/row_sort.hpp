// Brings rows with the same key together, in bounded memory.
#pragma once

#include "pg/memory.hpp"
#include "row/row_format.hpp"

struct Tuplesortstate;

namespace kept {

class RowSort {
 public:
  explicit RowSort(const RowFormat& format);

  // No key may be the start of another, as the row's bytes follow it in the sort.
  void add(std::string_view key, Row row, Weight weight);
  // Once. The rows of one key come in the order in which they were added.
  void forEach(Sink sink);

 private:
  const RowFormat& format_;
  pg::Arena memory_{"pg_kept sort"};
  Tuplesortstate* sort_;
  std::uint64_t position_ = 0;
  std::string image_;
  std::string item_;
};

}  // namespace kept

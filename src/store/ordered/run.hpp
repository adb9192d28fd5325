// Entries that follow each other in an ordered state, and share one stored row. The first is in that row's
// columns, so the index knows only it. The rest are packed in its last column.
#pragma once

#include <boost/container/vector.hpp>
#include <span>

#include "row/row_format.hpp"

namespace kept::store {

class Run {
 public:
  explicit Run(const RowFormat& format) : format_(format), row_(format.width()) {}

  [[nodiscard]] std::size_t size() const { return starts_.size(); }
  [[nodiscard]] std::size_t bytes() const { return words_.size() * sizeof(Datum); }
  // The entry is valid until the next call of any function that is not const.
  delta::Entry operator[](std::size_t position);
  delta::Entry last() { return (*this)[size() - 1]; }

  // Refuses an entry with which it would have more than that many bytes.
  bool add(const delta::Entry& entry, std::size_t most_bytes = SIZE_MAX);
  void set(std::size_t position, const delta::Entry& entry);  // whose image is as long as the one there
  void clear();

  void packRest(std::string& to) const;  // appends
  void unpackRest(std::string_view packed);

 private:
  [[nodiscard]] std::span<const Datum> wordsOf(std::size_t position) const;
  void write(std::size_t start, std::int64_t count);  // and `image_`

  const RowFormat& format_;
  boost::container::vector<Datum> words_;
  std::vector<std::size_t> starts_;
  std::string image_;
  RowBuffer row_;
};

}  // namespace kept::store

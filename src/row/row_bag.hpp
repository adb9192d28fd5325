// A change, held as a hash table from row images to weights. Past the memory budget the table is
// emptied into a sort, which brings identical rows together again when the bag is first read. It goes by the
// first two columns, which are mostly a key: so an index is probed in its order, and an update's halves meet.
#pragma once

#include <boost/container/pmr/polymorphic_allocator.hpp>
#include <boost/container/vector.hpp>
#include <optional>

#include "pg/handles.hpp"
#include "pg/memory.hpp"
#include "row/row_sort.hpp"

namespace kept {

// Rows as a query reads them.
struct ArgumentRows {
  Tuplestorestate* rows;
  TupleDescData* descriptor;
};

class RowBag final : public delta::Change {
 public:
  explicit RowBag(std::shared_ptr<const RowFormat> format);
  ~RowBag() override;

  void add(Row row, Weight weight) override;
  void forEach(Sink sink) override;
  std::size_t size() override;

  [[nodiscard]] const std::shared_ptr<const RowFormat>& format() const { return format_; }
  // Whether it has more rows, or has left memory. It may still be added to.
  [[nodiscard]] bool outgrows(std::size_t rows) const { return spilled_ || size_ > rows; }

  // For a bag that has not spilled, whose images stay where they are; false for one that has.
  bool forEachImage(FunctionRef<void(const char* image, Weight)> visit);
  // The rows as a query reads them: the columns, the weight and a row number.
  ArgumentRows asArgument();

 private:
  struct Entry {
    const char* image;
    std::uint32_t length;
    std::uint32_t hash;
    Weight weight;
  };
  template <class T>
  using Vector = boost::container::vector<T, boost::container::pmr::polymorphic_allocator<T>>;
  struct Table {
    Table();
    pg::Arena memory;
    Vector<Entry> entries;
    Vector<std::uint32_t> slots;  // an entry's position plus one
  };

  void grow();
  void account();
  void prepareOverflow();
  void spill();
  void mergeSpilled();

  std::shared_ptr<const RowFormat> format_;
  std::optional<Table> table_;
  std::string image_;
  std::size_t size_ = 0;
  std::size_t accounted_ = 0;
  std::optional<RowSort> sort_;
  // These two hold its files and all of what follows, so nothing has to be ended, or flushed, when the bag
  // goes.
  std::optional<pg::Arena> overflow_;
  std::optional<pg::TemporaryFiles> files_;
  ArgumentRows stored_{};
  bool spilled_ = false;
};

}  // namespace kept

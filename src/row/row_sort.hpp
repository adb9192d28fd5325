// Puts rows in the order of their keys, in bounded memory.
#pragma once

#include <array>
#include <boost/container/pmr/polymorphic_allocator.hpp>
#include <boost/container/vector.hpp>
#include <optional>

#include "pg/memory.hpp"
#include "row/row_format.hpp"

struct Tuplesortstate;

namespace kept {

// Bytes, compared from the first. No key may be the start of another.
class SortKey {
 public:
  SortKey& operator<<(std::uint64_t number);
  SortKey& operator<<(std::int64_t number);
  SortKey& operator<<(bool flag);
  SortKey& operator<<(std::string_view text);
  [[nodiscard]] std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }

 private:
  boost::container::small_vector<char, 64> bytes_;
};

// A number that rises as the given one does, which is not NaN.
std::uint64_t rankOf(double number);
std::uint64_t rankOf(std::int64_t number);

class RowSort : boost::noncopyable {
 public:
  explicit RowSort(const RowFormat& format);
  ~RowSort();

  void add(const SortKey& key, Row row, Weight weight);
  // Once. Identical rows of one key are merged.
  void forEach(Sink sink);

 private:
  struct Body;
  struct Item {
    std::array<std::uint64_t, 2> start;  // of the key
    Body* body;
  };
  using Doubling = boost::container::vector_options_t<
      boost::container::growth_factor<boost::container::growth_factor_100>>;
  // The rows that are in memory.
  struct Run {
    Run() : items(&memory) {}
    pg::Arena memory{"pg_kept sorted run"};
    boost::container::vector<Item, boost::container::pmr::polymorphic_allocator<Item>, Doubling> items;
  };

  void account();
  void takeRun(FunctionRef<void(const Item&)> visit);
  void spill();
  void readSpilled(Sink sink);

  const RowFormat& format_;
  std::optional<Run> run_;
  std::size_t accounted_ = 0;
  pg::Arena memory_{"pg_kept sort"};
  Tuplesortstate* spilled_ = nullptr;
  std::string image_;
};

}  // namespace kept

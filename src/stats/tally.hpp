// What a write adds to and takes from each target.
#pragma once

#include "stats/statistics.hpp"

namespace kept::stats {

// It needs the view's owner and settings, and allocates in the memory context that it was made in.
class Tally {
 public:
  struct Extremes {
    std::int64_t nulls = 0;
    std::int64_t removed_values = 0;
    bool any = false;  // whether a value was added
    Datum least = 0;
    Datum greatest = 0;
  };
  struct Target {
    std::int64_t rows = 0;
    store::PageRanges pages{};
    std::vector<Extremes> fields{};
  };

  explicit Tally(const Layout& layout);

  Target& add(Row row, Weight weight);
  // Pages come in ascending order.
  void place(Row row, std::uint32_t page);
  static void place(Target& target, std::uint32_t page);

  void applyTo(TargetStatistics& stored, const Target& change) const;
  [[nodiscard]] const std::unordered_map<std::string, Target>& targets() const { return targets_; }

 private:
  void takeIn(Extremes& extremes, Datum value, const Order& order) const;

  const Layout& layout_;
  MemoryContextData* memory_;
  FieldValues values_;
  std::unordered_map<std::string, Target> targets_;
};

}  // namespace kept::stats

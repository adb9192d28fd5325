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

// A view's statistics, taken from its rows and not from the system table.
class Measurement {
 public:
  using Visitor = FunctionRef<void(Row, Weight, std::uint32_t page)>;

  // The view need not have this layout yet.
  Measurement(LayoutPtr layout, Oid owner) : layout_(std::move(layout)), owner_(owner) {}

  // Takes in one change. `scan` shows the rows that are added in the order of their pages.
  void add(FunctionRef<void(Visitor)> scan);

  // Without their times and their file.
  [[nodiscard]] const Statistics& statistics() const { return statistics_; }

 private:
  LayoutPtr layout_;
  Oid owner_;
  Statistics statistics_;
};

// Of the rows that the active snapshot sees.
Statistics measure(Oid view, const LayoutPtr& layout);

}  // namespace kept::stats

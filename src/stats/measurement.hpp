// A view's statistics, taken from its rows and not from the ledger.
#pragma once

#include "stats/statistics.hpp"

namespace kept::stats {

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

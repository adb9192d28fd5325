// The baseline that a full refresh leaves.
#pragma once

#include <memory>

#include "catalog/declaration/declaration.hpp"
#include "manual/baseline.hpp"
#include "stats/fields/layout.hpp"

namespace kept::manual {

// Surrounds a computation of all of a 'manual' view's rows, as its owner and under the active snapshot. The
// sources are surveyed first, since a foreign one may change while it is read.
class NextBaseline {
 public:
  explicit NextBaseline(Oid view);
  NextBaseline(Oid view, const Query* next_query, const stats::LayoutPtr& next_layout);
  ~NextBaseline();
  NextBaseline(const NextBaseline&) = delete;
  NextBaseline& operator=(const NextBaseline&) = delete;

  // The version is the active snapshot's. With no baseline, every target is stale.
  std::optional<Baseline> at(const Version& version);

 private:
  struct Surveyed;
  std::unique_ptr<Surveyed> surveyed_;
};

}  // namespace kept::manual

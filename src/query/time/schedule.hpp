// When the time next concerns a view.
#pragma once

#include <vector>

#include "algebra/plan.hpp"
#include "pg/handles.hpp"

namespace kept::query {

class Schedule {
 public:
  Schedule() = default;
  // The plan must outlive it. `settings` are the view's.
  Schedule(const algebra::PlanPtr& plan, pg::Settings settings);

  // For a value of the clock that the plan does not show.
  void addStep(Node* value) { values_.push_back(value); }

  // Whether the rows can change at any instant, as under a comparison with now().
  [[nodiscard]] bool isContinuous() const { return continuous_; }

  // False only if the query gives at the one time what it gives at the other. Needs a transaction.
  bool movesBetween(Timestamp before, Timestamp now) const;
  // Likewise, for the values that move in steps alone.
  bool stepsBetween(Timestamp before, Timestamp now) const;
  // The first time after `clock` for which movesBetween will be true. That may be `clock` itself, until
  // movesBetween has been asked. Needs no transaction.
  [[nodiscard]] Timestamp nextMove(Timestamp clock) const;

 private:
  [[nodiscard]] bool isKnown(Timestamp time) const { return from_ <= time && time < until_; }
  void findStep(Timestamp time) const;

  bool continuous_ = false;
  std::vector<Node*> values_;  // that move in steps
  pg::Settings settings_;
  // None of them moves from the one time until just before the other.
  mutable Timestamp from_ = 0;
  mutable Timestamp until_ = 0;
};

}  // namespace kept::query

#include "manual/next_baseline.hpp"

#include "manual/survey.hpp"
#include "stats/statistics.hpp"

namespace kept::manual {

struct NextBaseline::Surveyed {
  explicit Surveyed(Inputs given) : inputs(std::move(given)), survey(inputs, std::nullopt, {}) {}
  Inputs inputs;
  Survey survey;
};

NextBaseline::NextBaseline(Oid view) : surveyed_(std::make_unique<Surveyed>(Inputs(view))) {}

NextBaseline::NextBaseline(Oid view, const Query* next_query, const stats::LayoutPtr& next_layout)
    : surveyed_(std::make_unique<Surveyed>(Inputs(view, next_query, next_layout))) {}

NextBaseline::~NextBaseline() = default;

std::optional<Baseline> NextBaseline::at(const Version& version) {
  if (surveyed_->inputs.leavesMoved()) return std::nullopt;
  return surveyed_->survey.baselineAt(version);
}

}  // namespace kept::manual

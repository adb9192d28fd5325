#include "partitions/lifecycle.hpp"

#include "catalog/ledger.hpp"
#include "partitions/fields/statistics.hpp"
#include "partitions/staleness/survey.hpp"

namespace kept::partitions {

struct NextBaseline::Surveyed {
  explicit Surveyed(Inputs given) : inputs(std::move(given)), survey(inputs, std::nullopt, {}) {}
  Inputs inputs;
  Survey survey;
};

NextBaseline::NextBaseline(Oid view) : surveyed_(std::make_unique<Surveyed>(Inputs(view))) {}

NextBaseline::NextBaseline(Oid view, const Query* next_query, const LayoutPtr& next_layout)
    : surveyed_(std::make_unique<Surveyed>(Inputs(view, next_query, next_layout))) {}

NextBaseline::~NextBaseline() = default;

std::optional<Baseline> NextBaseline::at(const feed::Version& version) {
  if (surveyed_->inputs.leavesMoved()) return std::nullopt;
  return surveyed_->survey.baselineAt(version);
}

FullRefresh::FullRefresh(Oid view, const catalog::Declaration& declaration) : view_(view) {
  forgetView(view);
  if (declaration.maintain == catalog::Maintain::Manual) baseline_.emplace(view);
}

void FullRefresh::finish(const feed::VersionPtr& version) {
  rebuildOutdatedStatistics(view_);
  if (baseline_ && version) replaceBaseline(view_, baseline_->at(*version));
}

void forgetView(Oid view) {
  if (catalog::ledgerOid(kChangeLedger) == 0) return;
  eraseStatistics(view);
  eraseBaseline(view);
}

}  // namespace kept::partitions

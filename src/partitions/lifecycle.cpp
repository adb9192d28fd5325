#include "partitions/lifecycle.hpp"

#include "catalog/ledger.hpp"
#include "partitions/fields/statistics.hpp"
#include "partitions/staleness/survey.hpp"

namespace kept::partitions {

struct FullRefresh::Surveyed {
  explicit Surveyed(Oid view) : inputs(view), survey(inputs, std::nullopt, {}) {}
  Inputs inputs;
  Survey survey;
};

FullRefresh::FullRefresh(Oid view, const catalog::Declaration& declaration) : view_(view) {
  forgetView(view);
  if (declaration.maintain == catalog::Maintain::Manual) surveyed_ = std::make_unique<Surveyed>(view);
}

FullRefresh::~FullRefresh() = default;

void FullRefresh::finish(const feed::VersionPtr& version) {
  rebuildOutdatedStatistics(view_);
  if (surveyed_ && version && !surveyed_->inputs.leavesMoved()) surveyed_->survey.save(*version);
}

void forgetView(Oid view) {
  if (catalog::ledgerOid(kChangeLedger) == 0) return;
  eraseStatistics(view);
  eraseBaseline(view);
}

}  // namespace kept::partitions

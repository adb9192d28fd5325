// A source's change comes from the feed, cut to the columns in use. An update of other columns
// then removes and adds the same row, and vanishes.
#include "delta/batch.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

ChangePtr changeOfScan(const Plan& plan, Batch& batch) {
  const Scan& scan = std::get<Scan>(plan.op);
  if (!batch.engine.sourceChanged(scan)) return nullptr;
  ChangePtr change = batch.engine.newChange(plan.columns);
  batch.engine.readSourceChange(scan, *change);
  return change;
}

}  // namespace kept::delta

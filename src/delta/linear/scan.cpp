// ΔX comes from the feed, cut to the columns in use. An update of other columns
// then removes and adds the same row, and vanishes.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class ScanOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const Scan& scan = *plan.as<Scan>();
    if (!batch.engine.sourceChanged(scan)) return nullptr;
    ChangePtr change = batch.engine.newChange(plan.columns);
    batch.engine.readSourceChange(scan, *change);
    return change;
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    const Scan& scan = *plan.as<Scan>();
    return {"Scan of " + words.relation(scan), words.feed(scan)};
  }
};

const Registration<ScanOperator, Scan> kScanOperator;

}  // namespace
}  // namespace kept::delta

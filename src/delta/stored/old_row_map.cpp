// Where the feed gives only the keys K of a source's changed rows, a map holds their old values:
//
//   ΔM = X' within K − stored(K).
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class OldRowMapOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const Scan keys_scan = scanOfKeys(plan);
    if (!batch.engine.sourceChanged(keys_scan)) return nullptr;
    const ChangePtr keys = batch.engine.newChange(columnsOf(groupKeys(plan)));
    batch.engine.readSourceChange(keys_scan, [&](Row row, Weight /*weight*/) { keys->add(row, 1); });
    return batch.regroup(plan, keys);
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    return {"Map" + words.keys(" by ", groupKeys(plan)), "gives the old values of changed rows",
            "the columns in use"};
  }

  // The map has none of the source's indexes.
  [[nodiscard]] bool servesReads() const override { return false; }
};

const Registration<OldRowMapOperator, OldRowMap> kOldRowMapOperator;

}  // namespace
}  // namespace kept::delta

// An ordered copy takes its input's change as it is: ΔO = ΔX. The operator above it, which has claimed the
// same groups, steps through it.
//
// If that reads only the ends of a group, a large group has a reserve of rows stored there, and is read again
// when those have left. The reserve is a fixed share of the rows that this reads, so each row that left has
// cost a constant number of them.
#include "delta/ordered/ordered.hpp"

#include <functional>

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

constexpr std::size_t kFewestSpareRows = 1000;
constexpr double kShareOfAll = 1.0 / 64;
constexpr double kShareForAGroup = 1.0 / 512;

std::size_t spareRows(const Plan& plan, Batch& batch) {
  if (!plan.as<Ordered>() || !plan.as<Ordered>()->ends.any()) return 0;
  double rows = 0;
  for (const Plan* node : nodesOf(batch.current(plan.input()))) {
    if (node->as<Scan>() || stateReadBy(*node))
      rows += batch.engine.estimateRows([&] { return batch.once(std::make_shared<const Plan>(*node)); });
  }
  const double share = groupKeys(plan).empty() ? kShareOfAll : kShareForAGroup;
  return std::max(kFewestSpareRows, static_cast<std::size_t>(rows * share));
}

class OrderedOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr change = batch.changeOf(*plan.input());
    if (!change) return nullptr;
    const ChangePtr depleted = batch.engine.newChange(columnsOf(groupKeys(plan)));
    batch.orderOf(plan).apply(*change, *depleted);
    if (depleted->size() == 0) return change;
    const auto rows = [&](Sink sink) { batch.readGroups(plan, depleted, std::identity(), sink); };
    batch.engine.seldom([&] { batch.orderOf(plan).refill(*depleted, rows, spareRows(plan, batch)); });
    return change;
  }

  void rebuild(Batch& batch) override {
    if (!plan.as<Ordered>()->built_above) rebuildOrder(plan, batch);
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    const std::string what = "Order" + words.keys(" by ", plan.as<Ordered>()->order);
    if (!plan.as<Ordered>()->ends.any())
      return {what, "the next row is one step away", "each distinct row with its count"};
    return {what, "the next row is one step away; reads a group when its reserve has run out",
            "each distinct row with its count, or of a large group a reserve"};
  }

  [[nodiscard]] bool servesReads() const override { return false; }
};

const Registration<OrderedOperator, Ordered> kOrderedOperator;

}  // namespace

void rebuildOrder(const Plan& ordered, Producer rows, Batch& batch) {
  batch.orderOf(ordered).replace(rows, spareRows(ordered, batch));
}

void rebuildOrder(const Plan& ordered, Batch& batch) {
  const auto rows = [&](Sink sink) { batch.readAll(batch.current(ordered.input()), sink); };
  rebuildOrder(ordered, rows, batch);
}

}  // namespace kept::delta

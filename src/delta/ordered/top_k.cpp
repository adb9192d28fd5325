// For the partitions K that the change touches, ΔT = top(X' within K) − stored(K). Where the input is stored
// in order, that reads only the first rows of each.
//
// Otherwise, while no stored row is removed, every other old row still ranks behind them, so
//
//   top(X') = top(stored + additions),
//
// and only the removal of a stored row makes the input be read: through the user's index, or else whole.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

// Gives the first rows of the partition that a row is in.
void readLeadingRows(const TopK& op, OrderedState& input, Row row, Sink sink) {
  std::int64_t wanted = op.limit.value_or(0);
  HeldEntry last;
  input.scan(row, std::nullopt, false, [&](const Entry& entry) {
    if (last && input.agreement(last->row, entry.row) != OrderedState::Agreement::Ties) return false;
    sink(entry.row, op.with_ties ? entry.number : std::min(entry.number, wanted));
    wanted -= entry.number;
    if (wanted <= 0 && op.with_ties && !last) last = input.hold(entry);
    return wanted > 0 || op.with_ties;
  });
}

// The last rows may have very many ties. Gives the part of a change that joins or leaves those, if the rest
// of it comes after them, and so many remain that they were the last before the change too.
ChangePtr amongLastTies(const Plan& plan, Change& change, Batch& batch) {
  constexpr Weight kMostRows = 100;  // each reads the leading rows again
  Weight slack = 0;
  change.forEach([&](Row /*row*/, Weight weight) { slack += std::abs(weight); });
  const std::int64_t limit = plan.as<TopK>()->limit.value_or(0);
  OrderedState& input = batch.orderOf(*plan.inputs[1]);
  ChangePtr difference =
      slack <= kMostRows && limit <= kMostRows ? batch.engine.newChange(plan.columns) : nullptr;
  change.forEach([&](Row row, Weight weight) {
    if (!difference) return;
    std::int64_t rows = 0;
    input.scan(row, OrderedState::kFirst, true,
               [&](const Entry& entry) { return (rows += entry.number) < limit; });
    if (rows >= limit) return;
    input.scan(row, OrderedState::kFirst, false, [&](const Entry& entry) {
      return input.agreement(row, entry.row) == OrderedState::Agreement::Ties &&
             (rows += entry.number) < limit + slack;
    });
    rows >= limit + slack ? difference->add(row, weight) : difference.reset();
  });
  return difference;
}

bool removesStoredRow(const Plan& plan, Change& input, Change& keys, Batch& batch) {
  const ChangePtr survivors = batch.engine.newChange(plan.columns);
  Weight stored = 0;
  batch.stateOf(plan).readGroups(keys, [&](Row row, Weight weight) {
    survivors->add(row, weight);
    stored += weight;
  });
  Batch::copy(input, plan.columns, plan.columns, Weigh::RemovalsOnly, *survivors);
  survivors->forEach([&](Row /*row*/, Weight weight) { stored -= std::max<Weight>(weight, 0); });
  return stored > 0;
}

class TopKOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr input = batch.claimedInput(plan);
    if (!input) return nullptr;
    const ChangePtr keys = batch.touchedGroups(plan, *input);
    if (plan.inputs.size() > 1) return fromOrder(*input, *keys, batch);
    if (plan.as<TopK>()->offset > 0 || removesStoredRow(plan, *input, *keys, batch))
      return plan.as<TopK>()->by_index ? fromIndex(keys, batch) : batch.regroup(plan, keys);

    const ChangePtr candidates = batch.engine.newChange(plan.columns);
    batch.stateOf(plan).readGroups(*keys, *candidates);
    Batch::copy(*input, plan.columns, plan.columns, Weigh::AdditionsOnly, *candidates);
    const auto build = [&] {
      const ChangeScan rows = batch.argument(0, plan.columns);
      const PlanPtr copies = makePlan(Unnest{batch.scalars.series(rows.weight)}, {rows.plan},
                                      concat(rows.plan->columns, {batch.scalars.newColumn(rows.weight)}));
      return batch.once(withInputs(plan, {batch.select(copies, plan.columns)}));
    };
    return batch.replaceGroups(plan, *keys, [&](Sink sink) {
      batch.engine.run({&plan, {}}, {candidates}, build, sink);
    });
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    const char* how =
        plan.inputs.size() > 1      ? "reads the leading rows of each partition that a change touches"
        : plan.as<TopK>()->by_index ? "when a leading row leaves, the next comes from your index"
                                    : "reads a partition when one of its leading rows leaves";
    return {"Limit" + words.keys(" for each ", groupKeys(plan)), how, "the leading rows",
            plan.inputs.size() - 1};
  }

 private:
  ChangePtr fromOrder(Change& change, Change& keys, Batch& batch) {
    batch.changeOf(*plan.inputs[1]);
    if (ChangePtr ties = plan.as<TopK>()->with_ties ? amongLastTies(plan, change, batch) : nullptr) {
      batch.stateOf(plan).apply(*ties);
      return ties;
    }
    OrderedState& input = batch.orderOf(*plan.inputs[1]);
    const Columns partition = columnsOf(groupKeys(plan));
    std::vector<std::uintptr_t> values(plan.columns.size());
    boost::container::small_vector<bool, 16> nulls(plan.columns.size(), true);

    const ChangePtr readings = batch.engine.newChange(plan.columns);
    keys.forEach([&](Row key, Weight /*weight*/) {
      for (std::size_t i = 0; i < partition.size(); ++i) {
        const std::size_t position = positionOf(plan.columns, partition[i]);
        std::tie(values[position], nulls[position]) = std::pair(key.values[i], key.nulls[i]);
      }
      // Two images of a key may name one partition, so each partition is named by its first row instead.
      input.scan({values.data(), nulls.data()}, std::nullopt, false, [&](const Entry& first) {
        readings->add(first.row, 1);
        return false;
      });
    });
    return batch.replaceGroups(plan, keys, [&](Sink sink) {
      readings->forEach(
          [&](Row row, Weight /*weight*/) { readLeadingRows(*plan.as<TopK>(), input, row, sink); });
    });
  }

  ChangePtr fromIndex(const ChangePtr& keys, Batch& batch) {
    TopK op = *plan.as<TopK>();
    op.partition.clear();
    const auto over = [&](PlanPtr rows) { return makePlan(op, {std::move(rows)}, plan.columns); };
    return batch.replaceGroups(plan, *keys,
                               [&](Sink sink) { batch.readEachGroup(plan, 0, keys, over, sink); });
  }
};

const Registration<TopKOperator, TopK> kTopKOperator;

}  // namespace
}  // namespace kept::delta

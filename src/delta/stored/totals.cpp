// count, exact sums, min, max and DISTINCT keep running totals for each group, so a change costs the
// same however large its group is:
//
//   totals'(k) = totals(k) + Σ weight × value, over the rows of ΔX in group k.
//
// Only a value that leaves can defeat them: when the last copy of a
// group's minimum goes, the next one is unknown, and that group is read again.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class TotalsOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr input = batch.changeOf(*plan.input());
    if (!input) return nullptr;
    State& state = batch.stateOf(plan);
    const ChangePtr output = batch.engine.newChange(plan.columns);
    const ChangePtr stale = batch.engine.newChange(columnsOf(groupKeys(plan)));

    // Removals go first: a group that is emptied and filled again then starts afresh.
    const auto in_order = [&](Sink sink) {
      input->forEach([&](Row row, Weight weight) {
        if (weight < 0) sink(row, weight);
      });
      input->forEach([&](Row row, Weight weight) {
        if (weight > 0) sink(row, weight);
      });
    };
    state.accumulate(in_order, output.get(), stale.get());
    if (stale->size() == 0) return output;

    state.eraseGroups(*stale, [&](Row row, Weight weight) { output->add(row, -weight); });
    state.accumulate(
        [&](Sink sink) {
          batch.readGroups(
              plan, stale, [](PlanPtr rows) { return rows; }, sink);
        },
        output.get(), nullptr);
    return output;
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    const bool distinct = plan.as<Totals>()->calls.empty();
    return {(distinct ? "Distinct" : "Aggregate") + words.keys(distinct ? " on " : " by ", groupKeys(plan)),
            std::string("running totals") +
                (hasExtremes(words.scalars()) ? "; a group is read again when its min or max leaves" : ""),
            distinct ? "a count for each row" : "the totals of each group"};
  }

  void rebuild(Batch& batch) override {
    State& state = batch.stateOf(plan);
    state.clear();
    state.accumulate([&](Sink sink) { batch.readAll(batch.current(plan.input()), sink); }, nullptr, nullptr);
  }

  [[nodiscard]] Lookups lookups(Scalars& scalars) const override {
    return hasExtremes(scalars) ? Operator::lookups(scalars) : Lookups();
  }

 private:
  [[nodiscard]] bool hasExtremes(const Scalars& scalars) const {
    return std::ranges::any_of(plan.as<Totals>()->calls, [&](Expr call) { return scalars.isExtreme(call); });
  }
};

}  // namespace

OperatorPtr makeTotals(const Plan& plan) { return std::make_unique<TotalsOperator>(plan); }

}  // namespace kept::delta

// Counts are linear, so the state adds each row of the change to its group:
//
//   counts'(k) = counts(k) + Σ weight × (1, or 0 for a null argument), over the rows of ΔX in group k.
#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

class CountsOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr input = batch.changeOf(*plan.input());
    if (!input) return nullptr;
    const ChangePtr output = batch.engine.newChange(plan.columns);
    count([&](Sink sink) { input->forEach(sink); }, output.get(), batch);
    return output;
  }

  void rebuild(Batch& batch) override {
    batch.orderOf(plan).clear();
    count([&](Sink sink) { batch.readAll(batch.current(plan.input()), sink); }, nullptr, batch);
  }

  [[nodiscard]] Description describe(const Wording& words) const override {
    const Counts& op = *plan.as<Counts>();
    const Keys keys(op.keys.begin() + 1, op.keys.end());
    if (op.calls.empty())
      return {"Distinct" + words.keys(" on ", keys), "running totals", "a count for each row, packed"};
    return {"Aggregate" + words.keys(" by ", keys), "running totals", "the counts of each group, packed"};
  }

 private:
  void count(Producer input, Change* output, Batch& batch) {
    const Counts& op = *plan.as<Counts>();
    const std::size_t keys = op.keys.size();
    std::vector<std::optional<std::size_t>> positions;  // none for count(*)
    for (const Key& key : op.keys) positions.emplace_back(positionOf(plan.input()->columns, key.column));
    for (const Expr call : op.calls) {
      positions.emplace_back();
      for (const Expr argument : Exprs(batch.scalars.asAccumulable(call).value().arguments))
        positions.back() = positionOf(plan.input()->columns, batch.scalars.asColumn(argument).value());
    }
    boost::container::small_vector<std::uintptr_t, 16> values(positions.size());
    boost::container::small_vector<bool, 16> nulls(positions.size());
    const auto groups_of_one_row = [&](Sink sink) {
      input([&](Row row, Weight weight) {
        for (std::size_t i = 0; i < positions.size(); ++i) {
          const bool is_null = positions[i] && row.nulls[*positions[i]];
          values[i] = i < keys ? row.values[positions[i].value()] : static_cast<std::uintptr_t>(!is_null);
          nulls[i] = i < keys && is_null;
        }
        sink({values.data(), nulls.data()}, weight);
      });
    };
    batch.orderOf(plan).addToGroups(groups_of_one_row, output);
  }
};

const Registration<CountsOperator, Counts> kCountsOperator;

}  // namespace
}  // namespace kept::delta

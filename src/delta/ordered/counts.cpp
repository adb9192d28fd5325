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
    const Columns& columns = plan.input()->columns;
    std::vector<std::pair<std::size_t, std::size_t>> arguments;  // where they go, and where they are
    for (std::size_t i = 0; i < op.calls.size(); ++i) {
      const Accumulable how = batch.scalars.asAccumulable(op.calls[i]).value();
      for (const Expr argument : how.arguments)
        arguments.emplace_back(op.keys.size() + i,
                               positionOf(columns, batch.scalars.asColumn(argument).value()));
    }
    std::vector<std::size_t> keys;
    for (const Key& key : op.keys) keys.push_back(positionOf(columns, key.column));
    boost::container::small_vector<std::uintptr_t, 16> values(plan.columns.size(), 1);
    boost::container::small_vector<bool, 16> nulls(plan.columns.size(), false);
    const auto groups_of_one_row = [&](Sink sink) {
      input([&](Row row, Weight weight) {
        for (std::size_t i = 0; i < keys.size(); ++i) {
          values[i] = row.values[keys[i]];
          nulls[i] = row.nulls[keys[i]];
        }
        for (const auto& [to, from] : arguments) values[to] = row.nulls[from] ? 0 : 1;
        sink({values.data(), nulls.data()}, weight);
      });
    };
    batch.orderOf(plan).addToGroups(groups_of_one_row, output);
  }
};

const Registration<CountsOperator, Counts> kCountsOperator;

}  // namespace
}  // namespace kept::delta

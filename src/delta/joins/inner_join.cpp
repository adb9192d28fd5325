// Δ(R₁ ⋈ … ⋈ Rₙ) = Σᵢ R₁ ⋈ … ⋈ Rᵢ₋₁ ⋈ ΔRᵢ ⋈ R'ᵢ₊₁ ⋈ … ⋈ R'ₙ: a term for each input that changed.
//
// An earlier input that changed is wanted as it was, R' − ΔR. Probing that difference as one input
// would scan ΔR for every row, so the term is computed in stages, and meets R' and ΔR separately.
#include <bit>
#include <limits>
#include <map>
#include <utility>

#include "delta/batch.hpp"
#include "delta/joins/moved_bound.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

// A join that is too wide to plan goes by its conditions alone, a few inputs at a time.
constexpr int kInputsInAStage = 4;

bool isAmong(InputSet some, InputSet inputs) { return (some & ~inputs) == 0; }

// What a condition reads.
struct ConditionReads {
  ColumnSet columns;
  InputSet inputs = 0;
};

// What holds from batch to batch.
struct JoinMemory {
  std::vector<ConditionReads> reads;
  std::map<std::size_t, std::vector<std::size_t>> orders;  // in which each input's change meets the others
};

// One batch's terms.
class InnerJoinRule {
 public:
  InnerJoinRule(const Plan& plan, Batch& batch, JoinMemory& memory, Sink output)
      : plan_(plan),
        op_(*plan.as<Join>()),
        conditions_(op_.conditions),
        batch_(batch),
        reads_(memory.reads),
        orders_(memory.orders),
        output_(output) {
    while (reads_.size() < conditions_.size()) reads_.push_back(readsOf(conditions_[reads_.size()]));
    for (const PlanPtr& input : plan.inputs) changes_.push_back(batch.changeOf(*input));
  }

  void addTerms() {
    InputSet earlier = 0;
    for (std::size_t i = 0; i < changes_.size() && earlier == 0; ++i) {
      if (changes_[i] && addTermOfMovedBound(i)) earlier = bitOf(i);
    }
    for (std::size_t i = 0; i < changes_.size(); ++i) {
      if (!changes_[i] || (earlier & bitOf(i)) != 0) continue;
      addTerm(i, changes_[i], earlier);
      earlier |= bitOf(i);
    }
  }

 private:
  // The join of some of the inputs, one of them being a change.
  struct Partial {
    InputSet inputs;
    Columns columns;
    ChangePtr rows;  // none for all inputs, whose rows are the output
  };

  [[nodiscard]] Sink sinkOf(const Partial& partial) const {
    return partial.rows ? Sink(*partial.rows) : output_;
  }

  [[nodiscard]] InputSet all() const { return ~InputSet{0} >> (64 - plan_.inputs.size()); }

  [[nodiscard]] bool isWide() const { return plan_.inputs.size() > kWidestPlannedJoin; }

  [[nodiscard]] ConditionReads readsOf(Expr condition) const {
    ConditionReads read{batch_.scalars.columnsOf(condition)};
    const auto is_read = [&](ColumnId column) { return read.columns.contains(column); };
    for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
      if (std::ranges::any_of(plan_.inputs[i]->columns, is_read)) read.inputs |= bitOf(i);
    }
    return read;
  }

  // The join of these plans, which are `inputs`, under the conditions that a join of the inputs `done` has
  // not checked. No index is used for those that stand above it.
  [[nodiscard]] PlanPtr joinOf(Plans plans, InputSet inputs, InputSet done) const {
    const bool joined_before = (done & (done - 1)) != 0;
    Exprs followed;
    Exprs tested;
    for (std::size_t i = 0; i < conditions_.size(); ++i) {
      if (isAmong(reads_[i].inputs, inputs) && !(joined_before && isAmong(reads_[i].inputs, done)))
        (op_.follows(changed_, i) ? followed : tested).push_back(conditions_[i]);
    }
    return filter(join(Join::Kind::Inner, std::move(plans), followed), tested);
  }

  [[nodiscard]] Columns stillNeeded(InputSet inputs) const {
    if (inputs == all()) return plan_.columns;
    ColumnSet needed = setOf(plan_.columns);
    for (const ConditionReads& read : reads_) {
      if (!isAmong(read.inputs, inputs)) needed.insert(read.columns.begin(), read.columns.end());
    }
    Columns columns;
    for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
      if ((inputs & bitOf(i)) == 0) continue;
      std::ranges::copy_if(plan_.inputs[i]->columns, std::back_inserter(columns),
                           [&](ColumnId column) { return needed.contains(column); });
    }
    return columns;
  }

  [[nodiscard]] Plans currentInputs(InputSet inputs) const {
    Plans plans;
    for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
      if ((inputs & bitOf(i)) != 0) plans.push_back(batch_.current(plan_.inputs[i]));
    }
    return plans;
  }

  // Next comes, of the inputs that a condition connects, the one that keeps the result smallest.
  std::size_t bestNext(InputSet joined) {
    std::vector<std::size_t> candidates;
    InputSet connected = 0;
    for (std::size_t i = 0; i < reads_.size(); ++i) {
      const InputSet added = reads_[i].inputs & ~joined;
      if (std::has_single_bit(added) && op_.follows(changed_, i)) connected |= added;
    }
    for (std::size_t i = plan_.inputs.size(); i-- > 0;) {
      if ((connected & bitOf(i)) != 0) candidates.push_back(i);
    }
    std::size_t best = std::countr_one(joined);
    if (candidates.size() <= 1 || isWide()) return candidates.empty() ? best : candidates.front();
    double fewest = std::numeric_limits<double>::infinity();
    for (const std::size_t candidate : candidates) {
      const InputSet inputs = joined | bitOf(candidate);
      const double rows =
          batch_.engine.estimateRows([&] { return joinOf(currentInputs(inputs), inputs, 0); });
      if (rows <= fewest) std::tie(fewest, best) = std::pair(rows, candidate);
    }
    return best;
  }

  bool addTermOfMovedBound(std::size_t input) {
    const auto bound = MovedBound::of(plan_, input, changes_[input], batch_);
    if (!bound) return false;
    const auto build = [&] {
      Scalars& scalars = batch_.scalars;
      return batch_.weighted(bound->between(currentInputs(all() & ~bitOf(input)), batch_), plan_.columns,
                             scalars.choose(bound->comparison, scalars.integer(1), scalars.integer(-1)));
    };
    batch_.engine.run({&plan_, {2, input}}, bound->moves, build, output_);
    if (bound->rest) addTerm(input, bound->rest, 0);
    return true;
  }

  void addTerm(std::size_t changed, const ChangePtr& change, InputSet old_inputs) {
    changed_ = changed;
    Partial partial{bitOf(changed), plan_.inputs[changed]->columns, change};
    std::vector<std::size_t>& order = orders_[changed];
    InputSet waiting = 0;
    const InputSet staged = isWide() ? all() : old_inputs;
    for (std::size_t position = 0; (staged & ~(partial.inputs | waiting)) != 0; ++position) {
      if (partial.rows->size() == 0) return;
      if (position == order.size()) order.push_back(bestNext(partial.inputs | waiting));
      const std::size_t next = order[position];
      if ((old_inputs & bitOf(next)) == 0) {
        waiting |= bitOf(next);
        if (isWide() && std::popcount(waiting) == kInputsInAStage)
          partial = joinCurrent(partial, std::exchange(waiting, 0));
        continue;
      }
      if (waiting != 0) partial = joinCurrent(partial, std::exchange(waiting, 0));
      const Partial before = std::exchange(partial, joinCurrent(partial, bitOf(next)));
      subtractChange(before, next, partial);
    }
    if (partial.inputs != all()) joinCurrent(partial, all() & ~partial.inputs);
  }

  Partial joinCurrent(const Partial& partial, InputSet added) {
    const InputSet inputs = partial.inputs | added;
    Partial result{inputs, stillNeeded(inputs), nullptr};
    if (inputs != all()) result.rows = batch_.engine.newChange(result.columns);
    if (partial.rows->size() == 0) return result;
    const auto build = [&] {
      const ChangeScan rows = batch_.argument(0, partial.columns);
      return batch_.weighted(joinOf(concat({rows.plan}, currentInputs(added)), inputs, partial.inputs),
                             result.columns, rows.weight);
    };
    batch_.engine.run({&plan_, {0, partial.inputs, added, op_.only_tested.empty() ? 0 : changed_}},
                      {partial.rows}, build, sinkOf(result));
    return result;
  }

  void subtractChange(const Partial& partial, std::size_t input, const Partial& result) {
    if (partial.rows->size() == 0) return;
    const auto build = [&] {
      const ChangeScan rows = batch_.argument(0, partial.columns);
      const ChangeScan change = batch_.argument(1, plan_.inputs[input]->columns);
      return batch_.weighted(joinOf({rows.plan, change.plan}, result.inputs, partial.inputs), result.columns,
                             batch_.minus(batch_.times(rows.weight, change.weight)));
    };
    batch_.engine.run({&plan_, {1, partial.inputs, input}}, {partial.rows, changes_[input]}, build,
                      sinkOf(result));
  }

  const Plan& plan_;
  const Join& op_;
  const Exprs& conditions_;
  Batch& batch_;
  std::vector<ConditionReads>& reads_;
  std::map<std::size_t, std::vector<std::size_t>>& orders_;
  Sink output_;
  Changes changes_;
  std::size_t changed_ = 0;  // the input whose term is being added
};

class InnerJoinOperator final : public Operator {
 public:
  using Operator::Operator;

  static bool keeps(const Plan& plan) { return plan.as<Join>()->kind == Join::Kind::Inner; }

  ChangePtr change(Batch& batch) override { return collect(batch); }
  void stream(Batch& batch, Sink sink) override { InnerJoinRule(plan, batch, memory_, sink).addTerms(); }

  [[nodiscard]] Description describe(const Wording& words) const override {
    if (plan.as<Join>()->is_cutoff) return {};  // the Index that it limits shows that
    return {"Join",
            "each input's change is joined to the other inputs" + describeResults(plan, words.scalars())};
  }

  void forgetEstimates() override { memory_.orders.clear(); }

 private:
  JoinMemory memory_;
};

const Registration<InnerJoinOperator, Join> kInnerJoinOperator;

}  // namespace
}  // namespace kept::delta

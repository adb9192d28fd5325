// Left, semi, anti and mark joins are linear in their left input, so with J(L, R) for the join,
//
//   ΔJ = J(ΔL, R') + (J(L, R') − J(L, R)).
//
// The second part follows from the flips: the old left rows that got their first match, with their
// weight, and those that lost their last, with its negative. A left join adds L ⋈ ΔR.
#include "delta/batch.hpp"
#include "delta/joins/moved_bound.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

using Kind = Join::Kind;

class OuterJoinRule {
 public:
  OuterJoinRule(const Plan& plan, Batch& batch)
      : plan_(plan),
        op_(*plan.as<Join>()),
        batch_(batch),
        left_(plan.input()),
        matcher_(plan.inputs.back()),
        match_conditions_(op_.kind == Kind::Left ? op_.match_conditions : op_.conditions),
        left_change_(batch.changeOf(*left_)) {}

  void addTerms(Sink output) {
    const ChangePtr right_change = op_.kind == Kind::Left ? batch_.changeOf(*plan_.inputs[1]) : nullptr;
    const ChangePtr matcher_change = batch_.changeOf(*matcher_);
    if (left_change_) joinLeftChange(output);
    if (right_change) joinOldLeft(RightChange, plan_.inputs[1], right_change, output);
    if (const ChangePtr flipped = matcher_change ? flips(matcher_change) : nullptr)
      emitFlips(flipped, output);
  }

 private:
  enum Query : std::uint64_t { LeftChange, RightChange, Affected, Passed, Flips, FlipRows };

  void joinLeftChange(Sink sink) {
    const auto build = [&] {
      const ChangeScan left = batch_.argument(0, left_->columns);
      const ColumnId mark = op_.kind == Kind::Mark ? plan_.columns.back() : 0;
      return batch_.weighted(
          join(op_.kind, {left.plan, batch_.current(plan_.inputs[1])}, op_.conditions, mark), plan_.columns,
          left.weight);
    };
    batch_.engine.run({&plan_, {LeftChange}}, {left_change_}, build, sink);
  }

  // L ⋈ Δ = L' ⋈ Δ − ΔL ⋈ Δ. For `Affected`, each left row counts once for each row of Δ it matches.
  void joinOldLeft(Query query, const PlanPtr& input, const ChangePtr& change, Sink sink) {
    const auto build = [&](const PlanPtr& left, Expr weight) {
      const ChangeScan right = batch_.argument(0, input->columns);
      if (query == Affected)
        return batch_.weighted(join(Kind::Inner, {right.plan, left}, match_conditions_), left_->columns,
                               weight);
      return batch_.weighted(join(Kind::Inner, {right.plan, left}, op_.conditions), plan_.columns,
                             batch_.times(weight, right.weight));
    };
    batch_.engine.run(
        {&plan_, {query, 0}}, {change},
        [&] { return build(batch_.current(left_), batch_.scalars.integer(1)); }, sink);
    if (!left_change_) return;
    const auto over_left_change = [&] {
      const ChangeScan left = batch_.argument(1, left_->columns);
      return build(left.plan, batch_.minus(left.weight));
    };
    batch_.engine.run({&plan_, {query, 1}}, {change, left_change_}, over_left_change, sink);
  }

  // The old left rows that match just one of the two values.
  void findPassed(const MovedBound& bound, Sink sink) {
    const auto current = [&] {
      return batch_.weighted(bound.between({batch_.current(left_)}, batch_), left_->columns,
                             batch_.scalars.integer(1));
    };
    batch_.engine.run({&plan_, {Passed, 0}}, bound.moves, current, sink);
    if (!left_change_) return;
    const auto changed = [&] {
      const ChangeScan left = batch_.argument(static_cast<int>(bound.moves.size()), left_->columns);
      return batch_.weighted(bound.between({left.plan}, batch_), left_->columns, batch_.minus(left.weight));
    };
    batch_.engine.run({&plan_, {Passed, 1}}, concat(bound.moves, {left_change_}), changed, sink);
  }

  // For each affected row: its matches now, how many of them are new, and the rows of Δ that it meets.
  PlanPtr matchCounts() {
    Scalars& scalars = batch_.scalars;
    const ChangeScan affected = batch_.argument(0, left_->columns);
    const ChangeScan change = batch_.argument(1, matcher_->columns);
    const Expr number = scalars.reference(affected.row_number);
    const Expr zero = scalars.integer(0);
    const Expr one = scalars.integer(1);
    const Plans branches{
        batch_.project(join(Kind::Inner, {affected.plan, batch_.current(matcher_)}, match_conditions_),
                       {number, one, zero, zero}),
        batch_.project(join(Kind::Inner, {affected.plan, change.plan}, match_conditions_),
                       {number, zero, change.weight, one})};
    const Columns columns = batch_.newColumns({zero, zero, zero, zero});
    Aggregate totals{{scalars.groupingKey(columns[0])}};
    for (std::size_t i = 1; i < columns.size(); ++i)
      totals.calls.push_back(scalars.sum(scalars.reference(columns[i])));
    const Columns results = concat({columns[0]}, batch_.newColumns(totals.calls));
    return makePlan(std::move(totals), {makePlan(UnionAll{}, branches, columns)}, results);
  }

  ChangePtr flips(const ChangePtr& matcher_change) {
    const ChangePtr affected = batch_.engine.newChange(left_->columns);
    const auto bound = MovedBound::of(plan_, plan_.inputs.size() - 1, matcher_change, batch_);
    if (bound) findPassed(*bound, *affected);
    if (const ChangePtr rest = bound ? bound->rest : matcher_change)
      joinOldLeft(Affected, matcher_, rest, *affected);
    if (affected->size() == 0) return nullptr;
    const auto build = [&] {
      Scalars& scalars = batch_.scalars;
      const ChangeScan rows = batch_.argument(0, left_->columns);
      const PlanPtr counts = matchCounts();
      const Exprs count = batch_.references(counts->columns);
      const auto any = [&](Expr matches) {
        return scalars.compute(Arithmetic::Least, matches, scalars.integer(1));
      };
      const Expr direction = scalars.compute(Arithmetic::Subtract, any(count[1]),
                                             any(scalars.compute(Arithmetic::Subtract, count[1], count[2])));
      const Expr same_row = scalars.equalAs(scalars.groupingKey(rows.row_number), counts->columns[0]);
      return batch_.weighted(
          join(Kind::Inner, {rows.plan, counts}, {same_row}), left_->columns,
          batch_.times(direction, scalars.compute(Arithmetic::Divide, rows.weight, count[3])));
    };
    const ChangePtr flipped = batch_.engine.newChange(left_->columns);
    batch_.engine.run({&plan_, {Flips}}, {affected, matcher_change}, build, *flipped);
    return flipped->size() > 0 ? flipped : nullptr;
  }

  void emitFlips(const ChangePtr& flipped, Sink sink) {
    if (op_.kind == Kind::Semi || op_.kind == Kind::Anti) {
      return Batch::copy(*flipped, left_->columns, plan_.columns,
                         op_.kind == Kind::Semi ? Weigh::Same : Weigh::Negated, sink);
    }
    for (const bool matched : {false, true}) {
      if (matched && op_.kind == Kind::Left) continue;
      const auto build = [&] {
        const ChangeScan rows = batch_.argument(0, left_->columns);
        const PlanPtr shown =
            op_.kind == Kind::Mark
                ? batch_.extend(rows.plan, {plan_.columns.back()}, {batch_.scalars.boolean(matched)})
                : batch_.padWithNulls(rows.plan, concat(rows.plan->columns, plan_.inputs[1]->columns));
        return batch_.weighted(shown, plan_.columns, matched ? rows.weight : batch_.minus(rows.weight));
      };
      batch_.engine.run({&plan_, {FlipRows, matched ? 1U : 0U}}, {flipped}, build, sink);
    }
  }

  const Plan& plan_;
  const Join& op_;
  Batch& batch_;
  const PlanPtr& left_;
  const PlanPtr& matcher_;
  const Exprs& match_conditions_;
  ChangePtr left_change_;
};

class OuterJoinOperator final : public Operator {
 public:
  using Operator::Operator;

  static bool keeps(const Plan& plan) { return plan.as<Join>()->kind != Kind::Inner; }

  ChangePtr change(Batch& batch) override { return collect(batch); }
  void stream(Batch& batch, Sink sink) override { OuterJoinRule(plan, batch).addTerms(sink); }

  [[nodiscard]] Description describe(const Wording& words) const override {
    const Kind kind = plan.as<Join>()->kind;
    const char* what = kind == Kind::Left   ? "Outer join"
                       : kind == Kind::Semi ? "Semi join"
                       : kind == Kind::Anti ? "Anti join"
                                            : "Subquery test";
    return {what, "changed rows are joined, and rows that gain or lose a match are corrected" +
                      describeResults(plan, words.scalars())};
  }
};

const Registration<OuterJoinOperator, Join> kOuterJoinOperator;

}  // namespace
}  // namespace kept::delta

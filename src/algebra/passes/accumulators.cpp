// A Totals node reads each argument from a column. What it cannot total is computed beside it, and reaches it
// as extra rows whose other arguments are null: the distinct values for f(DISTINCT x), a group's mode, and
// the results of the calls that need their whole group.
#include <algorithm>
#include <utility>

#include "algebra/passes/passes.hpp"
#include "algebra/traits.hpp"

namespace kept::algebra {
namespace {

// Each branch of extra rows is padded to the width of all, so the calls that need one are totalled in parts.
constexpr std::size_t kMostBranches = 32;
constexpr std::size_t kBranchesInAPart = 16;

class TotalsMaker : Builder {
  using Kind = Accumulable::Kind;

 public:
  TotalsMaker(const Plan& plan, bool multiplies, Scalars& scalars)
      : Builder(scalars), op_(*plan.as<Aggregate>()), keys_(columnsOf(op_.keys)), input_(plan.input()) {
    for (const Expr call : op_.calls) {
      auto& how = calls_.emplace_back(scalars.asAccumulable(call));
      if (how && multiplies && (how->kind == Kind::Percentile || how->kind == Kind::Mode)) how.reset();
      mixed_ = mixed_ || !how || needsBranch(how);
    }
  }

  // Beside a call that reads its group anyway, totals pay only if they spare it some changes.
  bool isWorthwhile() {
    ColumnSet totalled;
    ColumnSet whole = setOf(keys_);
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      if (!calls_[i]) whole.merge(scalars.columnsOf(op_.calls[i]));
      if (calls_[i] && calls_[i]->kind != Kind::AnyValue) totalled.merge(scalars.columnsOf(op_.calls[i]));
    }
    return std::ranges::count(calls_, false, &std::optional<Accumulable>::has_value) == 0 ||
           !within(totalled, whole);
  }

  PlanPtr totals(const Columns& columns) {
    const bool in_parts = std::cmp_greater(std::ranges::count_if(calls_, needsBranch), kMostBranches);
    std::vector<std::size_t> whole;
    std::vector<std::vector<std::size_t>> parts;
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      if (!calls_[i]) {
        whole.push_back(i);
      } else if (in_parts && needsBranch(calls_[i])) {
        if (parts.empty() || parts.back().size() == kBranchesInAPart) parts.emplace_back();
        parts.back().push_back(i);
      } else {
        op_.calls[i] = accumulated(op_.calls[i], *calls_[i]);
      }
    }
    for (const auto& part : parts) {
      const PlanPtr results = setApart(part);
      addResults(TotalsMaker(*results, /*multiplies=*/false, scalars).totals(results->columns));
    }
    if (!whole.empty()) addResults(setApart(whole));
    const PlanPtr rows = extend(input_, computed_, definitions_);
    if (!mixed_) return makePlan(Totals{op_}, {rows}, columns);

    if (!plain_.empty()) branches_.insert(branches_.begin(), select(rows, concat(keys_, plain_)));
    const Columns all = concat(concat(keys_, plain_), extra_);
    for (PlanPtr& branch : branches_) branch = padWithNulls(branch, all);
    return makePlan(Totals{op_},
                    {branches_.size() == 1 ? branches_.front() : makePlan(UnionAll{}, branches_, all)},
                    columns);
  }

 private:
  static bool needsBranch(const std::optional<Accumulable>& how) {
    return how && (how->distinct || how->kind == Kind::Mode);
  }

  // An aggregate of these calls, which then only pass on its results.
  PlanPtr setApart(const std::vector<std::size_t>& calls) {
    Aggregate apart{op_.keys, {}, op_.scalar};
    Columns columns = keys_;
    for (const std::size_t i : calls) {
      apart.calls.push_back(op_.calls[i]);
      op_.calls[i] = scalars.anyOf(scalars.reference(columns.emplace_back(scalars.newColumn(op_.calls[i]))));
    }
    return makePlan(apart, {input_}, columns);
  }

  void addResults(const PlanPtr& groups) {
    addBranch(groups, {groups->columns.begin() + std::ssize(keys_), groups->columns.end()});
  }

  // Each branch has a row for every group.
  void addBranch(PlanPtr rows, const Columns& added) {
    branches_.push_back(select(std::move(rows), concat(keys_, added)));
    extra_ = concat(std::move(extra_), added);
  }

  PlanPtr keysWith(ColumnId column, Expr value) {
    return makePlan(Project{concat(references(keys_), {value})}, {input_}, concat(keys_, {column}));
  }

  // Keys are not null in the extra rows, so there an argument needs a column of its own.
  ColumnId plainColumn(Expr value) {
    const auto known = std::ranges::find_if(values_, [&](Expr other) { return scalars.same(value, other); });
    if (known != values_.end()) return plain_[known - values_.begin()];
    values_.push_back(value);
    const auto column = scalars.asColumn(value);
    if (column && !mixed_) return plain_.emplace_back(*column);
    definitions_.push_back(value);
    return plain_.emplace_back(computed_.emplace_back(scalars.newColumn(value)));
  }

  Expr accumulated(Expr call, const Accumulable& how) {
    if (how.arguments.empty())
      return mixed_ ? scalars.callOver(call, {plainColumn(scalars.boolean(true))}) : call;
    if (how.kind == Kind::Mode) return mode(how);
    if (how.distinct) {
      Key value = *how.distinct;
      value.column = scalars.newColumn(how.arguments.front());
      const PlanPtr rows = keysWith(value.column, how.arguments.front());
      const Totals values{{concat(op_.keys, {value})}};
      addBranch(makePlan(values, {rows}, columnsOf(values.keys)), {value.column});
      return scalars.callOver(call, {value.column});
    }
    Columns arguments;
    for (const Expr argument : how.arguments) arguments.push_back(plainColumn(argument));
    return scalars.callOver(call, arguments);
  }

  // The first of the values, by their counts and then in their own order. Nulls have a count of zero.
  Expr mode(const Accumulable& how) {
    Key value = how.order;
    value.column = scalars.newColumn(how.arguments.front());
    const PlanPtr rows = keysWith(value.column, how.arguments.front());
    const Expr result = scalars.reference(value.column);
    const Totals counting{{concat(op_.keys, {value}), {scalars.count(result)}}};
    const Columns columns = concat(columnsOf(counting.keys), newColumns(counting.calls));
    const PlanPtr counts = makePlan(counting, {rows}, columns);
    const TopK first{op_.keys, {scalars.reversed(scalars.groupingKey(columns.back())), value}, 1};
    addBranch(makePlan(first, {counts}, columns), {value.column});
    return scalars.anyOf(result);
  }

  Aggregate op_;
  Columns keys_;
  PlanPtr input_;
  std::vector<std::optional<Accumulable>> calls_;
  bool mixed_ = false;
  Exprs values_;
  Columns plain_;     // one for each of values_
  Columns computed_;  // those of them that the input lacks
  Exprs definitions_;
  Columns extra_;
  Plans branches_;
};

}  // namespace

PlanPtr chooseAccumulators(const PlanPtr& plan, Scalars& scalars) {
  const auto traits = traitsOf(plan, scalars);
  return rebuild(plan, [&](const PlanPtr& old, Plans inputs) {
    const PlanPtr node = withChangedInputs(old, std::move(inputs));
    if (!node->as<Aggregate>()) return node;
    TotalsMaker maker(*node, traits.at(old->input().get()).multiplies, scalars);
    return maker.isWorthwhile() ? maker.totals(node->columns) : node;
  });
}

}  // namespace kept::algebra

// `SELECT DISTINCT p, first_value(x) OVER (PARTITION BY p ORDER BY at)` has one row for each partition, but a
// new first row would change the window's result for all the others. So each window is given only the first,
// totals over whole partitions become those of groups, and a partition's results are then gathered in one
// row.
#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

using ParentCounts = std::unordered_map<const Plan*, int>;

class PartitionRows : Builder {
 public:
  PartitionRows(const ParentCounts& parents, Scalars& scalars) : Builder(scalars), parents_(parents) {}

  // Null unless all that the DISTINCT reads is the same throughout a partition. `old` is it, before the pass.
  PlanPtr rewrite(const Plan& old, const Plan& plan) {
    if (!areUsual(groupKeys(plan)) || !findWindows(old, plan) || !findKeys()) return nullptr;
    Exprs values;
    for (const Expr column : references(plan.columns)) {
      const Expr value = inBaseTerms(column);
      const auto key =
          std::ranges::find_if(key_values_, [&](Expr each) { return scalars.same(each, value); });
      // Equal keys may be spelled in several ways, which a further expression could tell apart.
      if (key == key_values_.end() && !within(scalars.columnsOf(value), setOf(results_))) return nullptr;
      values.push_back(key != key_values_.end() ? scalars.reference(keys_[key - key_values_.begin()].column)
                                                : value);
    }
    if (!std::ranges::all_of(windows_, [&](const Plan* window) { return addCalls(*window); })) return nullptr;
    const PlanPtr rows = gathered(values);
    return withInputs(plan, {makePlan(Project{values}, {rows}, plan.columns)});
  }

 private:
  bool areUsual(const Keys& keys) {
    return std::ranges::all_of(
        keys, [&](const Key& key) { return key.equality == scalars.groupingKey(key.column).equality; });
  }

  // Another reader of a window would have to find its ties in the same order.
  bool findWindows(const Plan& old, const Plan& plan) {
    base_ = plan.input();
    for (const Plan* before = old.input().get(); base_->as<Project>() || base_->as<Window>();
         base_ = base_->input(), before = before->input().get()) {
      if (parents_.at(before) > 1) break;
      if (base_->as<Project>()) definitions_.push_back(definitionsOf(*base_));
      if (!base_->as<Window>()) continue;
      windows_.push_back(base_.get());
      depths_[base_.get()] = definitions_.size();
      results_ = concat(std::move(results_), addedColumns(*base_));
    }
    return !windows_.empty();
  }

  Expr inBaseTerms(Expr value, const Plan* window = nullptr) {
    for (std::size_t i = window != nullptr ? depths_.at(window) : 0; i < definitions_.size(); ++i)
      value = scalars.substitute(value, definitions_[i]);
    return value;
  }

  bool isOfBase(Expr value) { return within(scalars.columnsOf(value), setOf(base_->columns)); }

  // All windows must have the same partitions.
  bool findKeys() {
    for (const Plan* window : windows_) {
      const Keys& partition = window->as<Window>()->partition;
      Exprs values;
      for (const Key& key : partition) {
        const Expr value = inBaseTerms(scalars.reference(key.column), window);
        if (!isOfBase(value) || !areUsual({key})) return false;
        if (!contains(values, value)) values.push_back(value);
      }
      if (window == windows_.front()) key_values_ = values;
      if (!sameSet(values, key_values_)) return false;
    }
    if (key_values_.empty()) key_values_ = {scalars.boolean(true)};  // so that no rows are no group
    const Columns columns = newColumns(key_values_);
    for (const ColumnId column : columns) keys_.push_back(scalars.groupingKey(column));
    rows_ = extend(base_, columns, key_values_);
    return true;
  }

  bool addCalls(const Plan& window) {
    const Window& op = *window.as<Window>();
    const Columns results = addedColumns(window);
    Window first{keys_, op.order, op.presort, op.frame};
    Columns first_results;
    for (std::size_t i = 0; i < op.calls.size(); ++i) {
      const Expr call = inBaseTerms(op.calls[i], &window);
      const auto total = scalars.overPartition(call, op.frame, op.order);
      if (!isOfBase(call) || (!total && !scalars.frameOf(call, op.frame, op.order).of_first_row))
        return false;
      (total ? totals_ : first.calls).push_back(total.value_or(call));
      (total ? total_results_ : first_results).push_back(results[i]);
    }
    if (first.calls.empty()) return true;
    PlanPtr rows = rows_;
    for (Keys* keys : {&first.order, &first.presort}) {
      for (Key& key : *keys) {
        const Expr value = inBaseTerms(scalars.reference(key.column), &window);
        if (!isOfBase(value)) return false;
        key.column = columnFor(rows, value);
      }
    }
    rows = makePlan(TopK{keys_, concat(first.order, first.presort), 1}, {rows}, rows->columns);
    rows = makePlan(first, {rows}, concat(rows->columns, first_results));
    branches_.push_back(select(rows, concat(columnsOf(keys_), first_results)));
    return true;
  }

  // The values are rewritten to read it.
  PlanPtr gathered(Exprs& values) {
    const Columns keys = columnsOf(keys_);
    if (!totals_.empty())
      branches_.push_back(makePlan(Aggregate{keys_, totals_}, {rows_}, concat(keys, total_results_)));
    if (branches_.size() == 1) return branches_.front();
    const Columns all = concat(keys, results_);
    for (PlanPtr& branch : branches_) branch = padWithNulls(branch, all);
    Aggregate any{keys_};
    for (const Expr result : references(results_)) any.calls.push_back(scalars.anyOf(result));
    const Columns columns = newColumns(any.calls);
    values = substitute(values, renaming(results_, columns));
    return makePlan(std::move(any), {makePlan(UnionAll{}, branches_, all)}, concat(keys, columns));
  }

  const ParentCounts& parents_;
  PlanPtr base_;                           // below the windows and the projections around them
  std::vector<Substitution> definitions_;  // of those, from the top
  std::vector<const Plan*> windows_;
  std::unordered_map<const Plan*, std::size_t> depths_;  // the projections above each
  Columns results_;
  Exprs key_values_;
  Keys keys_;
  PlanPtr rows_;  // the base, with those
  Exprs totals_;
  Columns total_results_;
  Plans branches_;
};

}  // namespace

PlanPtr reduceDistinctPartitions(const PlanPtr& plan, Scalars& scalars) {
  const ParentCounts parents = parentCounts(plan);
  return rebuild(plan, [&](const PlanPtr& old, Plans inputs) {
    const PlanPtr node = withChangedInputs(old, std::move(inputs));
    const bool is_distinct =
        node->as<Aggregate>() && node->as<Aggregate>()->calls.empty() && !node->as<Aggregate>()->scalar;
    const PlanPtr reduced = is_distinct ? PartitionRows(parents, scalars).rewrite(*old, *node) : nullptr;
    return reduced ? reduced : node;
  });
}

}  // namespace kept::algebra

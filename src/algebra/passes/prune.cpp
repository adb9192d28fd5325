// Needs flow from the root down, over all of a subplan's parents. The plan is then rebuilt from the
// leaves up, and each operator gets exactly the columns that it needs.
#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

// The items whose columns are needed; items[i] belongs to columns[first + i].
template <class T>
std::vector<T> needed(const std::vector<T>& items, const Plan& plan, const ColumnSet& needs) {
  const std::size_t first = plan.columns.size() - items.size();
  std::vector<T> kept;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (needs.contains(plan.columns[first + i])) kept.push_back(items[i]);
  }
  return kept;
}

Columns only(Columns columns, const ColumnSet& needs) {
  std::erase_if(columns, [&](ColumnId column) { return !needs.contains(column); });
  return columns;
}

class Pruner : Builder {
 public:
  Pruner(Scalars& scalars, Joins joins) : Builder(scalars), free_(scalars), joins_(joins) {}

  PlanPtr prune(const PlanPtr& root) {
    const std::vector<const Plan*> nodes = nodesOf(root);
    needs_[root.get()] = setOf(root->columns);
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if (!needs_.contains(*node)) continue;
      const Plan& slim = slim_[*node] = slimmed(**node, needs_[*node]);
      for (std::size_t i = 0; i < slim.inputs.size(); ++i)
        needs_[slim.inputs[i].get()].merge(setOf(inputColumns(**node, i)));
    }
    for (const Plan* node : nodes) {
      if (needs_.contains(node)) rebuilt_[node] = rebuild(*node);
    }
    return select(rebuilt_[root.get()], root->columns);
  }

 private:
  // The operator without the results that no one needs, still over its old inputs.
  Plan slimmed(const Plan& plan, const ColumnSet& needs) {
    Plan slim = plan;
    const auto* join = plan.as<Join>();
    const bool adds_only = joinsOneRow(plan) || plan.as<Window>() || plan.as<Clocked>() ||
                           (join && join->kind == Join::Kind::Mark);
    if (adds_only && only(addedColumns(plan), needs).empty()) {
      const Columns columns = only(plan.columns, needs);
      return {Project{references(columns)}, {plan.input()}, columns};
    }
    if (auto* op = const_cast<Aggregate*>(slim.as<Aggregate>())) {
      const Columns results(plan.columns.begin() + std::ssize(op->keys), plan.columns.end());
      op->calls = needed(op->calls, plan, needs);
      slim.columns = concat(columnsOf(op->keys), only(results, needs));
    } else if (auto* window = std::get_if<Window>(&slim.op)) {
      window->calls = needed(window->calls, plan, needs);
      slim.columns = concat(plan.input()->columns, only(addedColumns(plan), needs));
    } else if (plan.as<Project>() || plan.as<UnionAll>() || plan.inputs.empty()) {
      slim.columns = only(plan.columns, needs);
    }
    if (auto* op = std::get_if<Project>(&slim.op)) op->values = needed(op->values, plan, needs);
    if (auto* op = std::get_if<Scan>(&slim.op)) op->attributes = needed(op->attributes, plan, needs);
    if (auto* op = std::get_if<Opaque>(&slim.op)) op->outputs = needed(op->outputs, plan, needs);
    if (auto* op = std::get_if<Values>(&slim.op)) {
      for (Exprs& row : op->rows) row = needed(row, plan, needs);
    }
    return slim;
  }

  Columns inputColumns(const Plan& plan, std::size_t index) {
    const Plan& slim = slim_[&plan];
    const Columns& available = slim.inputs[index]->columns;
    if (plan.as<UnionAll>()) return needed(available, plan, needs_[&plan]);
    if (plan.as<Recursion>()) return available;
    ColumnSet wanted = reads(slim);
    const auto* join = slim.as<Join>();
    const bool passes_on =
        join ? index == 0 || join->kind == Join::Kind::Inner || (join->kind == Join::Kind::Left && index == 1)
             : !slim.as<Project>() && !slim.as<Aggregate>();
    if (passes_on) wanted.merge(ColumnSet(needs_[&plan]));
    if (join && index == 0) wanted.merge(ColumnSet(free_.of(slim.inputs[1])));
    return only(available, wanted);
  }

  PlanPtr rebuild(const Plan& plan) {
    const Plan& slim = slim_[&plan];
    Plans inputs;
    for (std::size_t i = 0; i < slim.inputs.size(); ++i) {
      const PlanPtr& input = rebuilt_[slim.inputs[i].get()];
      const Columns columns = inputColumns(plan, i);
      const bool picks_for_itself = slim.as<Project>() != nullptr;
      inputs.push_back(picks_for_itself ? input : select(input, columns));
    }
    PlanPtr result = withInputs(slim, std::move(inputs));
    if (joins_ == Joins::KeepColumns || !slim.as<Join>()) return result;
    return makePlan(result->op, result->inputs, only(result->columns, needs_[&plan]));
  }

  FreeColumns free_;
  Joins joins_;
  std::unordered_map<const Plan*, ColumnSet> needs_;
  std::unordered_map<const Plan*, Plan> slim_;
  std::unordered_map<const Plan*, PlanPtr> rebuilt_;
};

}  // namespace

PlanPtr pruneColumns(const PlanPtr& plan, Scalars& scalars, Joins joins) {
  return Pruner(scalars, joins).prune(plan);
}

}  // namespace kept::algebra

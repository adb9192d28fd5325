// `a JOIN b ON ... JOIN c ON ...` is two joins, and a change of `a` meets all of its matches in `b` first.
// Where `c` is tied to both, that may be the long way round, so the joins are made one, whose order is free.
#include "algebra/bounds.hpp"
#include "algebra/passes/passes.hpp"
#include "algebra/search.hpp"

namespace kept::algebra {
namespace {

class CycleMerger : Builder {
 public:
  CycleMerger(const PlanPtr& root, Scalars& scalars) : Builder(scalars), parents_(parentCounts(root)) {}

  PlanPtr rewrite(const PlanPtr& old, Plans inputs) {
    PlanPtr plan = withSameColumns(old, std::move(inputs));
    while (const PlanPtr merged = isPlainJoin(*plan) ? withOneMerged(*plan) : nullptr) plan = merged;
    plan = select(plan, old->columns);
    if (parents_[old.get()] > 1) shared_.push_back(plan);
    return plan;
  }

 private:
  // A comparison with an aggregate needs its join to itself.
  static bool isPlainJoin(const Plan& plan) {
    return plan.as<Join>() && plan.as<Join>()->kind == Join::Kind::Inner &&
           std::ranges::none_of(plan.inputs, [](const PlanPtr& input) { return summarizes(*input); });
  }

  // Null unless the plan only drops columns of a join that nothing else reads.
  const Plan* joinIn(const PlanPtr& plan) {
    if (std::ranges::count(shared_, plan) > 0) return nullptr;
    const auto* op = plan->as<Project>();
    if (op == nullptr) return isPlainJoin(*plan) ? plan.get() : nullptr;
    const auto passes = [&](Expr value, ColumnId column) { return scalars.asColumn(value) == column; };
    return std::ranges::equal(op->values, plan->columns, passes) ? joinIn(plan->input()) : nullptr;
  }

  bool readsSeveralTables(const Exprs& conditions, const PlanPtr& input) {
    const ColumnSet read = reads(conditions);
    PlanPtr first;
    return std::ranges::any_of(input->columns, [&](ColumnId column) {
      if (!read.contains(column)) return false;
      Exprs value{scalars.reference(column)};
      const PlanPtr origin = originOf(input, value, scalars);
      if (!first) first = origin;
      return origin != first;
    });
  }

  PlanPtr withOneMerged(const Plan& plan) {
    const Exprs& conditions = plan.as<Join>()->conditions;
    for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
      const Plan* inner = joinIn(plan.inputs[i]);
      if (inner == nullptr || !readsSeveralTables(conditions, plan.inputs[i])) continue;
      Plans inputs = plan.inputs;
      inputs.insert(inputs.erase(inputs.begin() + static_cast<std::ptrdiff_t>(i)), inner->inputs.begin(),
                    inner->inputs.end());
      const PlanPtr merged =
          join(Join::Kind::Inner, inputs, concat(inner->as<Join>()->conditions, conditions));
      if (inputs.size() <= kWidestPlannedJoin && setOf(merged->columns).size() == merged->columns.size())
        return merged;
    }
    return nullptr;
  }

  std::unordered_map<const Plan*, int> parents_;
  Plans shared_;
};

}  // namespace

PlanPtr mergeJoinCycles(const PlanPtr& plan, Scalars& scalars) {
  CycleMerger merger(plan, scalars);
  return rebuild(plan,
                 [&](const PlanPtr& node, Plans inputs) { return merger.rewrite(node, std::move(inputs)); });
}

}  // namespace kept::algebra

// A rule's query writes out all that is below it, down to the nearest stored operators. So in a chain of CTEs
// that each use the last one twice, it doubles at every level, and in a chain of joins each rule repeats all
// the joins before it. A stored copy every so often keeps each query small.
#include <ranges>
#include <set>

#include "algebra/passes/passes.hpp"
#include "algebra/traits.hpp"

namespace kept::algebra {
namespace {

// A part of the plan as a query has it.
struct Extent {
  std::size_t joined = 0;  // relations in one join
  std::size_t leaves = 0;
  std::set<const Plan*> distinct_leaves{};
  bool recursive = false;  // it reads the WorkTable of a Recursion above it

  [[nodiscard]] std::size_t repeats() const { return leaves - distinct_leaves.size(); }
};

// Those whose rows are looked up by a join above them.
std::set<const Plan*> joinedNodes(const PlanPtr& root) {
  std::set<const Plan*> joined;
  const std::vector<const Plan*> nodes = nodesOf(root);
  for (const Plan* node : std::views::reverse(nodes)) {
    const bool passes_on = node->as<Project>() || node->as<Filter>() || node->as<Clocked>();
    if (!node->as<Join>() && !(passes_on && joined.contains(node))) continue;
    for (const PlanPtr& input : node->inputs) joined.insert(input.get());
  }
  return joined;
}

class QueryLimiter {
 public:
  QueryLimiter(const PlanPtr& root, const Scalars& scalars, QueryLimits limits)
      : limits_(limits),
        parents_(parentCounts(root)),
        joined_(joinedNodes(root)),
        traits_(traitsOf(root, scalars)) {}

  PlanPtr rewrite(const PlanPtr& old, Plans inputs) {
    PlanPtr plan = withSameColumns(old, std::move(inputs));
    Extent extent = extentOf(*old);
    if (isTooLarge(*old, extent)) {
      plan = makePlan(Copy{}, {plan}, plan->columns);
      extent = {1, 1, {old.get()}};
    }
    extents_[old.get()] = std::move(extent);
    return plan;
  }

 private:
  Extent extentOf(const Plan& plan) {
    const auto is_recursive = [&](const PlanPtr& input) { return extents_[input.get()].recursive; };
    Extent extent{.recursive = plan.as<WorkTable>() ||
                               (!plan.as<Recursion>() && std::ranges::any_of(plan.inputs, is_recursive))};
    if (plan.inputs.empty() || isStateful(plan) || plan.as<Recursion>())
      return {1, 1, {&plan}, extent.recursive};
    // No query has both a left join's right input and its matcher.
    const auto* op = plan.as<Join>();
    for (const PlanPtr& input :
         plan.inputs | std::views::take(op && op->kind == Join::Kind::Left ? 2 : plan.inputs.size())) {
      const Extent& below = extents_[input.get()];
      extent.joined += below.joined;
      extent.leaves += below.leaves;
      extent.distinct_leaves.insert(below.distinct_leaves.begin(), below.distinct_leaves.end());
    }
    if (plan.as<UnionAll>()) extent.joined = 1;
    return extent;
  }

  // Rows that are paired without an equality may be far more than the view has, so they are stored less soon.
  bool isTooLarge(const Plan& plan, const Extent& extent) {
    const std::size_t slack = traits_.at(&plan).multiplies ? 8 : 1;
    return !extent.recursive &&
           ((parents_[&plan] > 1 && extent.repeats() > slack * limits_.repeats) ||
            (plan.as<Join>() && joined_.contains(&plan) && extent.joined > slack * limits_.joined));
  }

  QueryLimits limits_;
  std::unordered_map<const Plan*, int> parents_;
  std::set<const Plan*> joined_;
  std::unordered_map<const Plan*, Traits> traits_;
  std::unordered_map<const Plan*, Extent> extents_;
};

}  // namespace

PlanPtr limitQueries(const PlanPtr& plan, const Scalars& scalars, QueryLimits limits) {
  QueryLimiter limiter(plan, scalars, limits);
  return rebuild(plan,
                 [&](const PlanPtr& node, Plans inputs) { return limiter.rewrite(node, std::move(inputs)); });
}

}  // namespace kept::algebra

#include "algebra/traits.hpp"

#include <algorithm>

namespace kept::algebra {
namespace {

// An inequality beside an equality mostly thins out a join. With a domain it is a subquery's own condition,
// as in "the last price before each order", and pairs each row with half of its group.
bool pairsRows(const Plan& plan, const Traits& own, const AllTraits& all, const Scalars& scalars) {
  const auto* op = plan.as<Join>();
  if (op == nullptr || (op->kind != Join::Kind::Inner && op->kind != Join::Kind::Left)) return false;
  const auto is_large = [&](const PlanPtr& input) { return !all.at(input.get()).bounded; };
  const auto end = op->kind == Join::Kind::Left ? plan.inputs.begin() + 2 : plan.inputs.end();
  if (std::count_if(plan.inputs.begin(), end, is_large) < 2) return false;
  const auto is_equality = [&](Expr condition) { return scalars.asEquality(condition).has_value(); };
  return std::ranges::none_of(op->conditions, is_equality) ||
         (own.has_domain && !std::ranges::all_of(op->conditions, is_equality));
}

}  // namespace

AllTraits traitsOf(const PlanPtr& root, const Scalars& scalars) {
  AllTraits all;
  for (const Plan* node : nodesOf(root)) {
    const auto* opaque = node->as<Opaque>();
    Traits own{.changes = node->as<Scan>() || node->as<WorkTable>() || node->as<Clocked>() ||
                          (opaque && (!opaque->sources.empty() || opaque->reads_clock))};
    own.bounded = !node->inputs.empty() || !own.changes;
    for (const PlanPtr& input : node->inputs) {
      const Traits& below = all.at(input.get());
      own = {own.changes || below.changes, own.bounded && below.bounded, own.multiplies || below.multiplies,
             own.has_domain || below.has_domain};
    }
    const Properties properties = propertiesOf(*node);
    const auto* top = node->as<TopK>();
    if (node->as<Aggregate>() || (top && top->limit && !top->dense))
      own.bounded = own.bounded || properties.groups.empty();
    if (properties.stateful) {
      own.multiplies = false;
      own.has_domain = std::ranges::any_of(properties.groups, &Key::isCarried);
    }
    own.multiplies = own.multiplies || pairsRows(*node, own, all, scalars);
    all[node] = own;
  }
  return all;
}

}  // namespace kept::algebra

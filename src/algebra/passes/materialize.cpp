// A join rule probes one input with the other's change. PostgreSQL's planner carries a probe through
// filters, projections and joins, but not into a function's results, nor into a UNION ALL whose
// branches do more than scan: those it would compute whole for every change.
#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

bool isPlainScan(const Plan& plan) {
  if (!plan.as<Project>() && !plan.as<UnionAll>()) return plan.as<Scan>() || isStateful(plan);
  return std::all_of(plan.inputs.begin(), plan.inputs.end(),
                     [](const PlanPtr& input) { return isPlainScan(*input); });
}

bool defeatsProbes(const Plan& plan) {
  if (plan.as<Project>() || plan.as<Filter>() || plan.as<Clocked>()) return defeatsProbes(*plan.input());
  return plan.as<Unnest>() || (plan.as<UnionAll>() && !isPlainScan(plan));
}

bool readsSources(const PlanPtr& plan) {
  const auto nodes = nodesOf(plan);
  return std::any_of(nodes.begin(), nodes.end(), [](const Plan* node) {
    return node->as<Scan>() || node->as<Opaque>() || node->as<WorkTable>();
  });
}

}  // namespace

PlanPtr materializeJoinInputs(const PlanPtr& plan) {
  std::unordered_map<PlanPtr, PlanPtr> stored;
  return transform(plan, [&](const PlanPtr& node) {
    if (!node->as<Join>()) return node;
    Plans inputs = node->inputs;
    for (PlanPtr& input : inputs) {
      if (!defeatsProbes(*input) || !readsSources(input)) continue;
      input = stored.try_emplace(input, makePlan(Copy{}, {input}, input->columns)).first->second;
    }
    return withInputs(*node, std::move(inputs));
  });
}

}  // namespace kept::algebra

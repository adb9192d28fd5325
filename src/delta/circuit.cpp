#include "delta/circuit.hpp"

#include "delta/batch.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

Circuit::Circuit(PlanPtr root, Scalars& scalars)
    : root_(std::move(root)),
      scalars_(scalars),
      integers_(Builder(scalars).newColumns({scalars.integer(0), scalars.integer(0)})),
      parents_(parentCounts(root_)) {
  for (const Plan* node : nodesOf(root_)) {
    const bool stored = (operators_[node] = operatorFor(*node))->servesReads();
    const Stored state{static_cast<int>(states_.size()), node->as<Horizon>() != nullptr,
                       node->as<Counts>() != nullptr};
    current_[node] = stored              ? makePlan(state, {}, node->columns)
                     : isStateful(*node) ? current(*node->input())
                                         : computed(*node);
    if (isStateful(*node)) states_.push_back(node);
    if (node->as<WorkTable>()) work_tables_[node] = node;
    if (node->as<Recursion>()) {
      current_[node] = Builder(scalars).rename(current(*node->inputs[1]), node->columns);
      continue;
    }
    for (const PlanPtr& input : node->inputs) {
      if (const auto below = work_tables_.find(input.get()); below != work_tables_.end())
        work_tables_.emplace(node, below->second);
    }
  }
}

int Circuit::stateNumber(const Plan& plan) const {
  return static_cast<int>(std::find(states_.begin(), states_.end(), &plan) - states_.begin());
}

bool Circuit::shared(const Plan& plan) const {
  const auto found = parents_.find(&plan);
  return found != parents_.end() && found->second > 1;
}

bool Circuit::follows(const Plan& plan, const Plan& work_table) const {
  const auto found = work_tables_.find(&plan);
  return found != work_tables_.end() && found->second == &work_table;
}

PlanPtr Circuit::computed(const Plan& plan) const {
  Plans inputs;
  for (const PlanPtr& input : plan.inputs) inputs.push_back(current(*input));
  return makePlan(plan.op, std::move(inputs), plan.columns);
}

ChangePtr Circuit::advance(Engine& engine) { return Batch(*this, engine).changeOf(*root_); }

void Circuit::rebuildStates(Engine& engine) {
  Batch batch(*this, engine);
  for (const Plan* node : nodesOf(root_)) operatorAt(*node).rebuild(batch);
}

void Circuit::readRows(Engine& engine, Sink sink) { Batch(*this, engine).readAll(current(*root_), sink); }

void Circuit::forgetEstimates() {
  for (const auto& entry : operators_) entry.second->forgetEstimates();
}

}  // namespace kept::delta

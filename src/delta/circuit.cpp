#include "delta/circuit.hpp"

#include "algebra/indexes/counts.hpp"
#include "delta/batch.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

Circuit::Circuit(PlanPtr root, Scalars& scalars)
    : root_(std::move(root)),
      scalars_(scalars),
      integers_(Builder(scalars).newColumns({scalars.integer(0), scalars.integer(0)})),
      parents_(parentCounts(root_)) {
  for (const Plan* node : nodesOf(root_)) {
    operators_[node] = operatorFor(*node);
    current_[node] = queryFor(*node);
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

// Its inputs have theirs, and any state of its own will be the next.
PlanPtr Circuit::queryFor(const Plan& plan) const {
  const auto state = static_cast<int>(states_.size());
  if (plan.as<Counts>()) return makePlan(Seek{state}, {}, plan.columns);
  if (operators_.at(&plan)->servesReads())
    return makePlan(Stored{state, plan.as<Horizon>() != nullptr}, {}, plan.columns);
  if (isStateful(plan)) return current(*plan.input());
  return plan.as<Filter>() ? withFewerCounts(plan, computed(plan), scalars_) : computed(plan);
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

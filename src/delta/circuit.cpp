#include "delta/circuit.hpp"

#include "delta/batch.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

namespace {
// Steps of the circuit's own have no node, so they cannot clash with a rule's.
constexpr std::uint64_t kAllRows = ~std::uint64_t{0};
}  // namespace

Circuit::Circuit(PlanPtr root, Scalars& scalars)
    : root_(std::move(root)), scalars_(scalars), parents_(parentCounts(root_)) {
  for (const Plan* node : nodesOf(root_)) {
    if (!isStateful(*node)) {
      current_[node] = computed(*node);
      continue;
    }
    // The map of a source's old rows has none of the source's indexes, so joins read the source.
    const bool is_map = node->as<Materialize>() && !groupKeys(*node).empty();
    current_[node] = is_map ? current(*node->input())
                            : makePlan(Stored{static_cast<int>(states_.size())}, {}, node->columns);
    states_.push_back(node);
  }
}

int Circuit::stateNumber(const Plan& plan) const {
  return static_cast<int>(std::find(states_.begin(), states_.end(), &plan) - states_.begin());
}

bool Circuit::shared(const Plan& plan) const {
  const auto found = parents_.find(&plan);
  return found != parents_.end() && found->second > 1;
}

PlanPtr Circuit::computed(const Plan& plan) const {
  Plans inputs;
  for (const PlanPtr& input : plan.inputs) inputs.push_back(current(*input));
  return makePlan(plan.op, std::move(inputs), plan.columns);
}

ChangePtr Circuit::advance(Engine& engine) { return Batch(*this, engine).changeOf(*root_); }

void Circuit::rebuildStates(Engine& engine) {
  Batch batch(*this, engine);
  for (std::size_t number = 0; number < states_.size(); ++number) {
    const Plan& node = *states_[number];
    const bool accumulated = node.as<Aggregate>() && node.as<Aggregate>()->accumulated;
    const auto rows = [&](Sink sink) {
      engine.run(
          {nullptr, {number}}, {},
          [&] { return batch.once(accumulated ? current(*node.input()) : computed(node)); }, sink);
    };
    State& state = engine.state(static_cast<int>(number));
    if (accumulated) {
      state.clear();
      state.accumulate(rows, nullptr, nullptr);
    } else {
      state.replace(rows, nullptr);
    }
  }
}

void Circuit::readRows(Engine& engine, Sink sink) {
  engine.run(
      {nullptr, {kAllRows}}, {}, [&] { return Batch(*this, engine).once(current(*root_)); }, sink);
}

}  // namespace kept::delta

#include "delta/operator.hpp"

#include <algorithm>
#include <stdexcept>

#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

// The compiler names a node that is missing here.
struct Chooser {
  using Maker = OperatorPtr (*)(const Plan&);

  Maker operator()(const Scan& /*node*/) const { return makeScan; }
  Maker operator()(const Values& /*node*/) const { return makeValues; }
  Maker operator()(const Filter& /*node*/) const { return makeRowwise; }
  Maker operator()(const Project& /*node*/) const { return makeRowwise; }
  Maker operator()(const Unnest& /*node*/) const { return makeRowwise; }
  Maker operator()(const Clocked& /*node*/) const { return makeClocked; }
  Maker operator()(const UnionAll& /*node*/) const { return makeUnion; }
  Maker operator()(const Join& node) const {
    return node.kind == Join::Kind::Inner ? makeInnerJoin : makeOuterJoin;
  }
  Maker operator()(const Totals& /*node*/) const { return makeTotals; }
  Maker operator()(const Aggregate& /*node*/) const { return makeAggregate; }
  Maker operator()(const Window& /*node*/) const { return makeWindow; }
  Maker operator()(const TopK& /*node*/) const { return makeTopK; }
  Maker operator()(const Copy& /*node*/) const { return makeCopy; }
  Maker operator()(const OldRowMap& /*node*/) const { return makeOldRowMap; }
  Maker operator()(const Opaque& /*node*/) const { return makeOpaque; }
  // No plan that is ready for maintenance has these.
  Maker operator()(const SetOperation& /*node*/) const { return nullptr; }
  Maker operator()(const Stored& /*node*/) const { return nullptr; }
  Maker operator()(const Argument& /*node*/) const { return nullptr; }
};

const Plan* inputWith(const Plan& plan, const ColumnSet& columns) {
  for (const PlanPtr& input : plan.inputs) {
    if (intersects(setOf(input->columns), columns)) return input.get();
  }
  return nullptr;
}

}  // namespace

OperatorPtr operatorFor(const Plan& plan) {
  if (const auto make = std::visit(Chooser(), plan.op)) return make(plan);
  throw std::logic_error("an operator has no change rule");
}

void Operator::rebuild(Batch& batch) {
  batch.stateOf(plan).replace([&](Sink sink) { batch.readAll(batch.circuit.computed(plan), sink); }, nullptr);
}

Lookups Operator::lookups(Scalars& scalars) const { return lookupBy(groupKeys(plan), scalars); }

Lookups Operator::lookupBy(const Keys& keys, Scalars& scalars) const {
  if (keys.empty()) return {};
  return {{plan.input().get(), Builder(scalars).references(columnsOf(keys))}};
}

Lookups Operator::lookupsOn(const Exprs& conditions, const Scalars& scalars) const {
  Lookups lookups;
  std::vector<std::pair<const Plan*, const Plan*>> pairs;
  const auto add = [&](Expr own, Expr other) {
    const std::pair inputs(inputWith(plan, scalars.columnsOf(own)),
                           inputWith(plan, scalars.columnsOf(other)));
    if (inputs.first == nullptr || inputs.second == nullptr || inputs.first == inputs.second) return;
    const auto position = std::ranges::find(pairs, inputs) - pairs.begin();
    if (position == std::ssize(pairs)) {
      pairs.push_back(inputs);
      lookups.push_back({inputs.first, {}});
    }
    lookups[position].values.push_back(own);
  };
  for (const Expr condition : conditions) {
    const auto sides = scalars.asEquality(condition);
    if (!sides) continue;
    add(sides->left, sides->right);
    add(sides->right, sides->left);
  }
  return lookups;
}

}  // namespace kept::delta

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
  Maker operator()(const Index& /*node*/) const { return makeCopy; }
  Maker operator()(const Indexed& /*node*/) const { return makeIndexed; }
  Maker operator()(const Ordered& /*node*/) const { return makeOrdered; }
  Maker operator()(const OrderedWindow& /*node*/) const { return makeOrderedWindow; }
  Maker operator()(const WorkTable& /*node*/) const { return makeWorkTable; }
  Maker operator()(const Recursion& /*node*/) const { return makeRecursion; }
  Maker operator()(const OldRowMap& /*node*/) const { return makeOldRowMap; }
  Maker operator()(const Opaque& /*node*/) const { return makeOpaque; }
  // No plan that is ready for maintenance has these.
  Maker operator()(const SetOperation& /*node*/) const { return nullptr; }
  Maker operator()(const Stored& /*node*/) const { return nullptr; }
  Maker operator()(const Argument& /*node*/) const { return nullptr; }
};

}  // namespace

OperatorPtr operatorFor(const Plan& plan) {
  if (const auto make = std::visit(Chooser(), plan.op)) return make(plan);
  throw std::logic_error("an operator has no change rule");
}

ChangePtr Operator::collect(Batch& batch) {
  ChangePtr output = batch.engine.newChange(plan.columns);
  stream(batch, *output);
  return output;
}

void Operator::rebuild(Batch& batch) {
  if (!isStateful(plan)) return;
  batch.stateOf(plan).replace([&](Sink sink) { batch.readAll(batch.circuit.computed(plan), sink); }, nullptr);
}

}  // namespace kept::delta

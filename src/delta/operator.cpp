#include "delta/operator.hpp"

#include <stdexcept>

#include "delta/batch.hpp"

namespace kept::delta {

OperatorPtr operatorFor(const Plan& plan) {
  for (const OperatorKind* kind = OperatorKind::first; kind != nullptr; kind = kind->next) {
    if (OperatorPtr made = kind->make(plan)) return made;
  }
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

// A physical operator: how one node of a plan is kept. Each is one class in one file, under its equation.
//
// In the equations X is an operator's rows before the batch, X' those after it, and ΔX = X' − X.
// Queries can read only X', so X is written X' − ΔX.
#pragma once

#include <memory>
#include <string>

#include "algebra/build.hpp"
#include "delta/engine.hpp"

namespace kept::delta {

class Batch;

// For kept.explain. An operator that is not worth a line gives none.
struct Description {
  std::string what{};
  std::string how{};
  std::string state{};
  std::size_t hidden_inputs = 0;  // the first few are not worth a line
};

// What only the database can put in words.
class Wording {
 public:
  virtual ~Wording() = default;
  [[nodiscard]] virtual algebra::Scalars& scalars() const = 0;
  [[nodiscard]] virtual std::string columnsIn(const algebra::Exprs& values) const = 0;
  [[nodiscard]] virtual std::string keys(const char* prefix,
                                         const algebra::Keys& keys) const = 0;  // empty for none
  [[nodiscard]] virtual std::string relation(const algebra::Scan& scan) const = 0;
  [[nodiscard]] virtual std::string feed(const algebra::Scan& scan) const = 0;
};

class Operator {
 public:
  explicit Operator(const algebra::Plan& plan) : plan(plan) {}
  virtual ~Operator() = default;

  // The rule. It brings the operator's state up to date too, and may give null for no change.
  virtual ChangePtr change(Batch& batch) = 0;
  [[nodiscard]] virtual Description describe(const Wording& words) const = 0;

  // The rule again, for a reader that merges the rows itself. A join then spares a large change one copy.
  virtual void stream(Batch& batch, Sink sink) {
    if (const ChangePtr rows = change(batch)) rows->forEach(sink);
  }

  // Computes any state anew from the inputs. By default the state is the output, found by its group.
  virtual void rebuild(Batch& batch);

  // Whether queries read the state in place of computing the operator.
  [[nodiscard]] virtual bool servesReads() const { return algebra::isStateful(plan); }
  // When the sources may have outgrown what the rule has learnt of them.
  virtual void forgetEstimates() {}

  const algebra::Plan& plan;

 protected:
  ChangePtr collect(Batch& batch);  // what `stream` gives
};

using OperatorPtr = std::unique_ptr<Operator>;

OperatorPtr operatorFor(const algebra::Plan& plan);

OperatorPtr makeScan(const algebra::Plan& plan);
OperatorPtr makeValues(const algebra::Plan& plan);
OperatorPtr makeRowwise(const algebra::Plan& plan);
OperatorPtr makeUnion(const algebra::Plan& plan);
OperatorPtr makeClocked(const algebra::Plan& plan);
OperatorPtr makeInnerJoin(const algebra::Plan& plan);
OperatorPtr makeOuterJoin(const algebra::Plan& plan);
OperatorPtr makeTotals(const algebra::Plan& plan);
OperatorPtr makeAggregate(const algebra::Plan& plan);
OperatorPtr makeWindow(const algebra::Plan& plan);
OperatorPtr makeOrderedWindow(const algebra::Plan& plan);
OperatorPtr makeTopK(const algebra::Plan& plan);
OperatorPtr makeOrdered(const algebra::Plan& plan);
OperatorPtr makeIndexed(const algebra::Plan& plan);
OperatorPtr makeWorkTable(const algebra::Plan& plan);
OperatorPtr makeRecursion(const algebra::Plan& plan);
OperatorPtr makeCopy(const algebra::Plan& plan);
OperatorPtr makeOldRowMap(const algebra::Plan& plan);
OperatorPtr makeOpaque(const algebra::Plan& plan);

}  // namespace kept::delta

// A physical operator: how one node of a plan is kept. Each is one class in one file, under its equation.
//
// In the equations X is an operator's rows before the batch, X' those after it, and ΔX = X' − X.
// Queries can read only X', so X is written X' − ΔX.
#pragma once

#include <memory>
#include <string>
#include <utility>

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

  // Which of the nodes that it is registered for are its own.
  static bool keeps(const algebra::Plan& /*plan*/) { return true; }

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

// The kinds of operator, as a list that needs no allocation, since it is made while the library loads.
struct OperatorKind {
  using Maker = OperatorPtr (*)(const algebra::Plan&);  // null for another operator's node

  explicit OperatorKind(Maker make) noexcept : make(make), next(std::exchange(first, this)) {}

  static inline const OperatorKind* first = nullptr;
  const Maker make;
  const OperatorKind* const next;
};

// A constant of this type, at the end of an operator's file, says which nodes the operator keeps.
template <class Class, class... Nodes>
struct Registration : OperatorKind {
  Registration() noexcept
      : OperatorKind([](const algebra::Plan& plan) -> OperatorPtr {
          if (!(std::holds_alternative<Nodes>(plan.op) || ...) || !Class::keeps(plan)) return nullptr;
          return std::make_unique<Class>(plan);
        }) {}
};

}  // namespace kept::delta

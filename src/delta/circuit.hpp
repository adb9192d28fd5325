// A plan that is ready for maintenance, with an operator for each of its nodes.
#pragma once

#include "algebra/build.hpp"
#include "delta/operator.hpp"

namespace kept::delta {

class Circuit {
 public:
  Circuit(algebra::PlanPtr root, algebra::Scalars& scalars);

  [[nodiscard]] const algebra::PlanPtr& root() const { return root_; }
  [[nodiscard]] algebra::Scalars& scalars() const { return scalars_; }
  // The operators whose output is stored, inputs first. An operator's number is its position.
  [[nodiscard]] const std::vector<const algebra::Plan*>& states() const { return states_; }
  // Two columns that no operator has, for the numbers that a rule adds to its rows.
  [[nodiscard]] const algebra::Columns& integerColumns() const { return integers_; }
  [[nodiscard]] int stateNumber(const algebra::Plan& plan) const;
  [[nodiscard]] bool shared(const algebra::Plan& plan) const;
  // Whether the node is the WorkTable, or above it and below its Recursion.
  [[nodiscard]] bool follows(const algebra::Plan& plan, const algebra::Plan& work_table) const;
  [[nodiscard]] Operator& operatorAt(const algebra::Plan& plan) const { return *operators_.at(&plan); }

  // A query for the operator's rows, which reads stored outputs wherever there are any.
  [[nodiscard]] algebra::PlanPtr current(const algebra::Plan& plan) const { return current_.at(&plan); }
  // A query that computes the operator's rows from its inputs' current ones.
  [[nodiscard]] algebra::PlanPtr computed(const algebra::Plan& plan) const;

  // Brings the states up to date with one batch, and returns the change of the root's rows.
  ChangePtr advance(Engine& engine);
  // Computes every state anew from the sources.
  void rebuildStates(Engine& engine);
  void readRows(Engine& engine, Sink sink);

  void forgetEstimates();

 private:
  [[nodiscard]] algebra::PlanPtr queryFor(const algebra::Plan& plan) const;

  algebra::PlanPtr root_;
  algebra::Scalars& scalars_;
  algebra::Columns integers_;
  std::vector<const algebra::Plan*> states_;
  std::unordered_map<const algebra::Plan*, int> parents_;
  std::unordered_map<const algebra::Plan*, algebra::PlanPtr> current_;
  std::unordered_map<const algebra::Plan*, OperatorPtr> operators_;
  std::unordered_map<const algebra::Plan*, const algebra::Plan*> work_tables_;
};

}  // namespace kept::delta

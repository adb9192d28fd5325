// One batch's pass over a circuit, and the tools that the rules share.
#pragma once

#include "delta/circuit.hpp"

namespace kept::delta {

using algebra::ColumnId;
using algebra::Columns;
using algebra::Plan;
using algebra::PlanPtr;

// A change inside a query.
struct ChangeScan {
  PlanPtr plan;
  algebra::Expr weight;
  ColumnId row_number;
};

enum class Weigh { Same, Negated, One, AdditionsOnly, RemovalsOnly };

class Batch : public algebra::Builder {
 public:
  Batch(Circuit& circuit, Engine& engine) : Builder(circuit.scalars()), circuit(circuit), engine(engine) {}

  // A step of a recursion, in which nothing changes but its WorkTable.
  Batch(const Batch& whole, const Plan& work_table, ChangePtr change);

  // Applies the operator's rule, once. Afterwards all states at and below it are up to date.
  ChangePtr changeOf(const Plan& plan);

  // The same, for a sink that merges identical rows.
  void stream(const Plan& plan, Sink sink);

  [[nodiscard]] PlanPtr current(const PlanPtr& plan) const { return circuit.current(*plan); }
  State& stateOf(const Plan& plan) { return engine.state(circuit.stateNumber(plan)); }
  OrderedState& orderOf(const Plan& plan) { return engine.orderedState(circuit.stateNumber(plan)); }
  bool clockMoved() { return work_table_ == nullptr && engine.clockMoved(); }
  // The change of the operator's input, once its groups in that are claimed.
  ChangePtr claimedInput(const Plan& plan);

  ChangeScan argument(int position, const Columns& columns, bool one_row = false);
  PlanPtr weighted(PlanPtr rows, const Columns& columns, algebra::Expr weight);
  PlanPtr once(const PlanPtr& rows) { return weighted(rows, rows->columns, scalars.integer(1)); }
  algebra::Expr times(algebra::Expr left, algebra::Expr right);
  algebra::Expr minus(algebra::Expr weight);

  // Gives the sink the `wanted` columns of a change that has `columns`.
  static void copy(Change& change, const Columns& columns, const Columns& wanted, Weigh weigh, Sink sink);
  static void copy(Producer rows, const Columns& columns, const Columns& wanted, Weigh weigh, Sink sink);
  // The reverse: `wider` has all of the columns, and its others are null, with a value of zero.
  static void pad(Change& change, const Columns& columns, const Columns& wider, Sink sink);
  // The keys of the operator's groups that occur in a change of its input.
  ChangePtr touchedGroups(const Plan& plan, Change& input);
  // Runs `over` on the rows of the operator's input that are in those groups.
  void readGroups(const Plan& plan, const ChangePtr& keys, FunctionRef<PlanPtr(PlanPtr)> over, Sink sink);

  // The same, where `over` sees one group at a time, so that an index can give its first rows.
  void readEachGroup(const Plan& plan, std::uint64_t query, const ChangePtr& keys,
                     FunctionRef<PlanPtr(PlanPtr)> over, Sink sink);
  // Replaces the stored rows of these groups by the produced ones, and returns the difference.
  ChangePtr replaceGroups(const Plan& plan, Change& keys, Producer rows);
  // Likewise, computing the groups from the operator's input.
  ChangePtr regroup(const Plan& plan, const ChangePtr& keys);

  // Runs a query over whole sources, once.
  void readAll(const PlanPtr& rows, Sink sink);

  Circuit& circuit;
  Engine& engine;

 private:
  PlanPtr matching(const PlanPtr& rows, const PlanPtr& keys, const algebra::Exprs& conditions);

  void forEachPattern(const Plan& plan, std::uint64_t query, const ChangePtr& keys,
                      FunctionRef<PlanPtr(const PlanPtr& keys, const algebra::Exprs& conditions)> build,
                      Sink sink);

  std::unordered_map<const Plan*, ChangePtr> changes_;
  const Plan* work_table_ = nullptr;
};

}  // namespace kept::delta

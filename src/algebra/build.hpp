// Constructors that keep a plan's columns in step with its operator, and ways to traverse a plan.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "algebra/function_ref.hpp"
#include "algebra/plan.hpp"

namespace kept::algebra {

template <class Op>
PlanPtr makePlan(Op op, Plans inputs, Columns columns) {
  return std::make_shared<const Plan>(Plan{std::move(op), std::move(inputs), std::move(columns)});
}

inline ColumnSet setOf(const Columns& columns) { return {columns.begin(), columns.end()}; }
Columns columnsOf(const Keys& keys);
bool intersects(const ColumnSet& first, const ColumnSet& second);
bool within(const ColumnSet& part, const ColumnSet& whole);
std::size_t positionOf(const Columns& columns, ColumnId column);

PlanPtr oneRow();
PlanPtr filter(PlanPtr input, Exprs conditions);
PlanPtr join(Join::Kind kind, Plans inputs, Exprs conditions, ColumnId mark = 0);
PlanPtr distinct(PlanPtr input, Keys keys);

bool alwaysOneRow(const Plan& plan);
bool joinsOneRow(const Plan& plan);  // to each row of its first input, with no condition
bool hasJoin(const PlanPtr& plan);
bool readsWorkTable(const PlanPtr& plan);
std::optional<int> stateReadBy(const Plan& leaf);  // a Stored or a Seek

// The scan below an OldRowMap, for just the columns of the map's key.
Scan scanOfKeys(const Plan& map);

// The columns that the operator adds after those of its first input: Unnest, Clocked, Window, Mark.
Columns addedColumns(const Plan& plan);

// The same operator over other inputs, which may have more or fewer columns where it passes them on.
PlanPtr withInputs(const Plan& plan, Plans inputs);
PlanPtr withChangedInputs(const PlanPtr& plan, Plans inputs);  // the same pointer if they are its own
// The same over inputs that have its own inputs' columns. A join that has been narrowed stays so.
PlanPtr withSameColumns(const PlanPtr& plan, Plans inputs);

// The same Aggregate, Window or TopK over another input, in groups split further by these keys.
PlanPtr withGroupKeys(const Plan& plan, PlanPtr input, const Keys& added);

// The same operator with each of its expressions replaced.
Plan withExpressions(const Plan& plan, FunctionRef<Expr(Expr)> replace);

// Each distinct node once, inputs before their parents.
std::vector<const Plan*> nodesOf(const PlanPtr& root);
std::unordered_map<const Plan*, int> parentCounts(const PlanPtr& root);

// Rebuilds the plan from the leaves up. `rule` sees each node once, over its rebuilt inputs.
PlanPtr transform(const PlanPtr& root, FunctionRef<PlanPtr(const PlanPtr&)> rule);

// The same, where `rule` sees each node as it was, beside its rebuilt inputs.
PlanPtr rebuild(const PlanPtr& root, FunctionRef<PlanPtr(const PlanPtr&, Plans)> rule);

// Constructors that need to make expressions.
class Builder {
 public:
  explicit Builder(Scalars& scalars) : scalars(scalars) {}

  Exprs references(const Columns& columns);
  Columns newColumns(const Exprs& like);
  Substitution renaming(const Columns& from, const Columns& to);
  // The plan's columns in terms of one input's. Empty if the operator passes them on as they are.
  Substitution definitionsOf(const Plan& plan, std::size_t input = 0);
  Exprs substitute(const Exprs& exprs, const Substitution& replacements);
  bool contains(const Exprs& list, Expr wanted);
  bool sameSet(const Exprs& left, const Exprs& right);
  Expr anyIsNull(const Exprs& values);  // of at least one
  [[nodiscard]] ColumnSet reads(const Exprs& exprs) const;
  // What the operator's own expressions and keys read.
  [[nodiscard]] ColumnSet reads(const Plan& plan) const;

  PlanPtr select(PlanPtr input, const Columns& columns);
  PlanPtr project(PlanPtr input, Exprs values);  // into new columns
  PlanPtr rename(PlanPtr input, const Columns& to);
  PlanPtr whereNotNull(PlanPtr input, Expr value);
  PlanPtr extend(PlanPtr input, const Columns& columns, const Exprs& values);
  // A column of `plan` that holds the value, which extends the plan unless it is a column already.
  ColumnId columnFor(PlanPtr& plan, Expr value);
  // Each distinct list of values, after its image.
  PlanPtr domainOf(PlanPtr input, const Columns& columns);
  PlanPtr padWithNulls(PlanPtr input, const Columns& columns);  // yields exactly `columns`

  Scalars& scalars;
};

// Remembers the free columns of subplans.
class FreeColumns {
 public:
  explicit FreeColumns(Scalars& scalars) : build_(scalars) {}
  const ColumnSet& of(const PlanPtr& plan);

 private:
  Builder build_;
  std::unordered_map<PlanPtr, ColumnSet> known_;
};

}  // namespace kept::algebra

// Following a search down a plan. The pass that makes indexes and the queries that use them both do, and so
// arrive at the same place with the same expressions.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

// Those that the conditions make of the input, given the `known` columns.
Searches searchesOn(const Exprs& conditions, const Plan& input, const ColumnSet& known, Scalars& scalars);
// Whether the first is from above and the second from below, on one scale.
bool areBothBounds(const Search& at_most, const Search& at_least);
bool hasRange(const Searches& searches);    // with both bounds, or a list
bool isNarrow(const Searches& searches);    // with an equality or a range
Exprs equatedIn(const Searches& searches);  // the operands of the equalities

struct Arm {
  Expr condition;
  Searches searches;
};
using Arms = std::vector<Arm>;
// Those of an OR among the conditions, if each has an equality or a range of the input. Else none. Each
// gets the equalities beside the OR too.
Arms armsOn(const Exprs& conditions, const Plan& input, const ColumnSet& known, Scalars& scalars);

// Those that find a group's rows by its keys.
Searches searchesOn(const Keys& keys, Scalars& scalars);
// Those of the searches on a plan's rows that hold of one of its inputs, in that input's terms.
Searches searchesBelow(const Plan& plan, std::size_t input, const Searches& searches, Scalars& scalars);

// The table or state that the plan only filters and projects, if that is all it does. `values` are then
// rewritten to read that.
const Plan* leafOf(const Plan& plan, Exprs& values, Scalars& scalars);

// The lowest part of the plan that has all that the values read, short of a state or a union. They are
// rewritten to read that.
PlanPtr originOf(const PlanPtr& plan, Exprs& values, Scalars& scalars);

// Each row beside each position in its list, and that position.
std::pair<PlanPtr, Expr> withEachPosition(const PlanPtr& rows, Expr list, Scalars& scalars);

// A plan that only filters and projects a table, with these attributes passed up in `columns`, which come in
// as new columns of their types.
PlanPtr withAttributes(const PlanPtr& plan, const std::vector<int>& attributes, Columns& columns,
                       Scalars& scalars);

}  // namespace kept::algebra

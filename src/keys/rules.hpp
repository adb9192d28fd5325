// The rule of each operator: from what is known of its inputs to what is known of it.
#pragma once

#include "algebra/build.hpp"
#include "algebra/function_ref.hpp"
#include "keys/knowledge.hpp"

namespace kept::keys {

using algebra::Plan;
using Inputs = std::vector<const Knowledge*>;

struct Context {
  algebra::Scalars& scalars;
  Facts& facts;

  [[nodiscard]] bool isExact(ColumnId column) const { return facts.isExact(scalars.reference(column)); }
  [[nodiscard]] std::string describe(const algebra::Columns& columns) const;  // as in: (a, b)
};

// expressions.cpp
Variable evaluate(const Context& context, Knowledge& known, Expr expr);
void addOpaqueColumns(const Context& context, Knowledge& known, const algebra::Columns& columns);
Knowledge project(const Context& context, const algebra::Columns& columns, const Exprs& values,
                  Knowledge known);

// conditions.cpp
Exprs conjunctsOf(const Context& context, const Exprs& conditions);
void assume(const Context& context, Knowledge& known, const Exprs& conditions);

// sources.cpp
Knowledge opaque(const Context& context, const Plan& plan);
Knowledge scan(const Context& context, const Plan& plan);
Knowledge values(const Context& context, const Plan& plan);
Knowledge unnest(const Context& context, const Plan& plan, Knowledge known);

// grouping.cpp
Knowledge aggregate(const Context& context, const Plan& plan, Knowledge known);
Knowledge window(const Context& context, const Plan& plan, Knowledge known);
Knowledge topK(const Context& context, const Plan& plan, Knowledge known);

// joins.cpp
Knowledge join(const Context& context, const Plan& plan, const Inputs& inputs);

// full_join.cpp
Knowledge fullJoin(const Context& context, const Exprs& conditions, const Inputs& inputs);

// set_operations.cpp
Knowledge unionAll(const Context& context, const Plan& plan, const Inputs& inputs);
Knowledge setOperation(const Context& context, const Plan& plan, const Inputs& inputs);

// literals.cpp
// alternatives[i][j] holds the literals that column j can be in alternative i, if those are known.
using Alternatives = std::vector<std::vector<Exprs>>;
// Notes what each column can be, and tells of each set of columns whose literals differ between any two.
void addLiterals(const Context& context, Knowledge& known, const algebra::Columns& columns,
                 const Alternatives& alternatives,
                 FunctionRef<void(const Variables&, const std::string& names)> discriminate);

// padding.cpp
// How far a Knowledge had grown at some point.
struct Extent {
  std::size_t variables = 0;
  std::size_t dependencies = 0;
  std::size_t non_nulls = 0;
};
Extent extentOf(const Knowledge& known);
// Drops the guards that hold in every row, from the dependencies since the `first`. It comes before `pad`.
void dischargeGuards(Knowledge& known, std::size_t first);
// Allows for rows in which all that was added since `start`, with the identity `row`, is absent and
// null. Rows that agree on `presence` are both with it or both without.
void pad(Knowledge& known, const Extent& start, Variable row, Variable presence);
// The same for an input of an outer join, whose columns also show whether it is present.
void padInput(Knowledge& known, const Extent& start, const Knowledge& input, Variable row, Variable presence);

}  // namespace kept::keys

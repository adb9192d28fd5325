// Joins. A joined row is a pair of input rows, so one key from each side is a key, and the join's
// equalities let one side's key determine the other's.
#include <algorithm>

#include "keys/rules.hpp"

namespace kept::keys {
namespace {

using JoinKind = algebra::Join::Kind;

// Adds an input's columns and rules, and returns its row's identity.
Variable attach(Knowledge& known, const Knowledge& input) {
  // A lateral input is evaluated for each row so far, and a volatile one may be.
  const bool lateral =
      std::ranges::any_of(input.free, [&](const auto& free) { return known.columns.contains(free.first); });
  const std::vector<Variable> numbers = known.absorb(
      input, lateral || input.is_volatile ? Variables{kEvaluation, known.row} : Variables{kEvaluation});
  for (const auto& [column, variable] : input.columns) known.columns[column] = numbers[variable];
  return numbers[input.row];
}

Knowledge innerJoin(const Context& context, const Exprs& conditions, const Inputs& inputs) {
  Knowledge known = *inputs.front();
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    const Variable left = known.row;
    // The planner may put a volatile left input on the inner side, and run it again for each row.
    const Variable rerun = known.addVariable();
    if (known.is_volatile) known.replaceEvaluation({kEvaluation, rerun});
    const Variable right = attach(known, *inputs[i]);
    known.determine({right}, {rerun});
    known.pairRows(left, right);
    known.is_volatile = known.is_volatile || inputs[i]->is_volatile;
  }
  assume(context, known, conditions);
  return known;
}

// An inner join that keeps one match for each left row.
Knowledge semiJoin(const Context& context, const Exprs& conditions, const Inputs& inputs) {
  const Knowledge& left = *inputs.front();
  Knowledge known = innerJoin(context, conditions, inputs);
  if (!left.is_volatile) known.addKey({left.row}, {});
  known.columns = left.columns;
  return known;
}

Knowledge leftJoin(const Context& context, const Exprs& conditions, const Inputs& inputs) {
  Knowledge known = *inputs[0];
  const Variable left = known.row;
  const Variable matched = known.addOpaque(true);
  const Extent start = extentOf(known);
  const Variable right = attach(known, *inputs[1]);
  known.pairRows(left, right);
  assume(context, known, conditions);
  padInput(known, start, *inputs[1], right, matched);
  known.pairRows(left, right);
  return known;
}

}  // namespace

Knowledge join(const Context& context, const Plan& plan, const Inputs& inputs) {
  const auto& op = *plan.as<algebra::Join>();
  if (op.kind == JoinKind::Inner) return innerJoin(context, op.conditions, inputs);
  if (op.kind == JoinKind::Semi) return semiJoin(context, op.conditions, inputs);
  if (op.kind == JoinKind::Left) return leftJoin(context, op.conditions, inputs);
  if (op.kind == JoinKind::Full) return fullJoin(context, op.conditions, inputs);
  Knowledge known = *inputs.front();
  if (op.kind == JoinKind::Mark) {
    addOpaqueColumns(context, known, {plan.columns.back()});
    known.inferNotNull({}, {known.columns.at(plan.columns.back())});
  }
  return known;
}

}  // namespace kept::keys

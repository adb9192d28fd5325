// A full join pads both inputs, so its conditions hold of none but the matched rows.
#include <algorithm>
#include <array>

#include "keys/closure.hpp"
#include "keys/rules.hpp"

namespace kept::keys {
namespace {

// For each input, its side of each equality of a full join.
using Pairings = std::array<Exprs, 2>;

// Nothing unless every condition is an equality between the two inputs.
Pairings pairingsOf(const Context& context, const Exprs& conditions, const Inputs& inputs) {
  const auto readsOnly = [&](Expr expr, const Knowledge* input) {
    const algebra::ColumnSet reads = context.scalars.columnsOf(expr);
    return !reads.empty() &&
           std::ranges::all_of(reads, [&](ColumnId column) { return input->columns.contains(column); });
  };
  Pairings pairings;
  for (const Expr condition : conjunctsOf(context, conditions)) {
    if (context.scalars.asColumn(condition) || context.facts.isVolatile(condition)) return {};
    const Shape shape = context.facts.shape(condition);
    if (shape.kind != Shape::Kind::Equal) return {};
    Expr left = shape.arguments[0];
    Expr right = shape.arguments[1];
    if (!readsOnly(left, inputs[0])) std::swap(left, right);
    if (!readsOnly(left, inputs[0]) || !readsOnly(right, inputs[1])) return {};
    pairings[0].push_back(left);
    pairings[1].push_back(right);
  }
  return pairings;
}

// One input of a full join, with its side of each equality.
struct Side {
  Variable row = 0;
  Variable presence = 0;
  Variables compared{};
  std::optional<Proof> compared_not_null{};
};

Side addSide(const Context& context, Knowledge& known, const Knowledge& input, const Exprs& compared) {
  Side side{.presence = known.addVariable()};
  const Extent start = extentOf(known);
  const std::vector<Variable> numbers = known.absorb(input);
  for (const auto& [column, variable] : input.columns) known.columns[column] = numbers[variable];
  side.row = numbers[input.row];
  for (const Expr expr : compared) side.compared.push_back(evaluate(context, known, expr));
  const Closure non_null = Closure::ofNonNulls(known);
  if (non_null.containsAll(side.compared)) side.compared_not_null = non_null.proofOf(side.compared);
  padInput(known, start, input, side.row, side.presence);
  return side;
}

// FULL JOIN USING: the merged values, COALESCE(left, right), decide whether each input has a row
// with them, and so what both sides of the equalities are. That fails for nulls, which never match.
void mergeColumns(const Context& context, Knowledge& known, const Pairings& pairings, const Side& left,
                  const Side& right) {
  if (pairings[0].empty() || !left.compared_not_null || !right.compared_not_null) return;
  Proof proof = *left.compared_not_null;
  extend(proof, *right.compared_not_null);
  Variables merged;
  Variables decided{left.presence, right.presence};
  for (std::size_t i = 0; i < pairings[0].size(); ++i) {
    const Variables both{left.compared[i], right.compared[i]};
    const bool exact = context.facts.isExact(pairings[0][i]) && context.facts.isExact(pairings[1][i]);
    for (const Variables& order : {both, Variables{both[1], both[0]}}) {
      const Variable value = known.addOpaque(exact);
      known.terms[{kCoalesce, order}] = {value, true};
      known.inferNotNull({}, {value}, proof);
      known.determine(both, {value});
      if (merged.size() > i) known.equate(merged[i], value);
      if (merged.size() == i) merged.push_back(value);
    }
    decided.insert(decided.end(), both.begin(), both.end());
  }
  merged.push_back(kEvaluation);
  extend(proof, because({"the full join merges the rows that are equal on its columns"}));
  known.determine(merged, decided, proof);
}

}  // namespace

Knowledge fullJoin(const Context& context, const Exprs& conditions, const Inputs& inputs) {
  const Pairings pairings = pairingsOf(context, conditions, inputs);
  Knowledge known;
  const Side left = addSide(context, known, *inputs[0], pairings[0]);
  const Side right = addSide(context, known, *inputs[1], pairings[1]);
  known.pairRows(left.row, right.row);
  mergeColumns(context, known, pairings, left, right);
  return known;
}

}  // namespace kept::keys

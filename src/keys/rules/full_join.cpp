// A full join pads both inputs, so its conditions hold of none but the matched rows.
#include <algorithm>

#include "keys/closure.hpp"
#include "keys/rules.hpp"

namespace kept::keys {
namespace {

// An equality of a full join, with the side that reads the left input first.
struct Pairing {
  Expr left;
  Expr right;
};

// Nothing unless every condition is an equality between the two inputs.
std::vector<Pairing> pairingsOf(const Context& context, const Exprs& conditions, const Inputs& inputs) {
  const auto readsOnly = [&](Expr expr, const Knowledge* input) {
    const algebra::ColumnSet reads = context.scalars.columnsOf(expr);
    return !reads.empty() &&
           std::ranges::all_of(reads, [&](ColumnId column) { return input->columns.contains(column); });
  };
  std::vector<Pairing> pairings;
  for (const Expr condition : conjunctsOf(context, conditions)) {
    if (context.scalars.asColumn(condition) || context.facts.isVolatile(condition)) return {};
    const Shape shape = context.facts.shape(condition);
    if (shape.kind != Shape::Kind::Equal) return {};
    Pairing pairing{shape.arguments[0], shape.arguments[1]};
    if (!readsOnly(pairing.left, inputs[0])) std::swap(pairing.left, pairing.right);
    if (!readsOnly(pairing.left, inputs[0]) || !readsOnly(pairing.right, inputs[1])) return {};
    pairings.push_back(pairing);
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
void mergeColumns(const Context& context, Knowledge& known, const std::vector<Pairing>& pairings,
                  const Side& left, const Side& right) {
  if (pairings.empty() || !left.compared_not_null || !right.compared_not_null) return;
  Proof proof = *left.compared_not_null;
  extend(proof, *right.compared_not_null);
  Variables merged;
  Variables decided{left.presence, right.presence};
  for (std::size_t i = 0; i < pairings.size(); ++i) {
    const Variables both{left.compared[i], right.compared[i]};
    const bool exact = context.facts.isExact(pairings[i].left) && context.facts.isExact(pairings[i].right);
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
  const std::vector<Pairing> pairings = pairingsOf(context, conditions, inputs);
  Exprs left_compared;
  Exprs right_compared;
  for (const Pairing& pairing : pairings) {
    left_compared.push_back(pairing.left);
    right_compared.push_back(pairing.right);
  }
  Knowledge known;
  const Side left = addSide(context, known, *inputs[0], left_compared);
  const Side right = addSide(context, known, *inputs[1], right_compared);
  known.pairRows(left.row, right.row);
  mergeColumns(context, known, pairings, left, right);
  return known;
}

}  // namespace kept::keys

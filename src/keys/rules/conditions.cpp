// What a filter or join condition says of the rows that pass it.
#include <algorithm>

#include "keys/closure.hpp"
#include "keys/rules.hpp"

namespace kept::keys {
namespace {

using ShapeKind = Shape::Kind;

// Variables that are not null where the condition is true.
Variables rejectedNulls(const Context& context, Knowledge& known, Expr condition) {
  if (context.scalars.asColumn(condition)) return {evaluate(context, known, condition)};
  const Shape shape = context.facts.shape(condition);
  if (shape.kind == ShapeKind::IsNotNull) return {evaluate(context, known, shape.arguments.front())};
  if (shape.kind != ShapeKind::And && shape.kind != ShapeKind::Or)
    return {evaluate(context, known, condition)};

  Variables rejected;
  if (shape.kind == ShapeKind::And) {
    for (const Expr arm : shape.arguments) {
      const Variables more = rejectedNulls(context, known, arm);
      rejected.insert(rejected.end(), more.begin(), more.end());
    }
    return rejected;
  }
  const Closure anyway = Closure::ofNonNulls(known);  // those keep their own proofs
  for (const auto& [column, variable] : known.columns) {
    if (!anyway.contains(variable)) rejected.push_back(variable);
  }
  for (const Expr arm : shape.arguments) {
    if (rejected.empty()) break;
    Knowledge with_arm = known;  // so that no arm pays for the rules of the others
    with_arm.inferNotNull({}, rejectedNulls(context, with_arm, arm));
    const Closure non_null = Closure::ofNonNulls(with_arm);
    const auto fails = [&](Variable variable) { return !non_null.contains(variable); };
    rejected.erase(std::remove_if(rejected.begin(), rejected.end(), fails), rejected.end());
  }
  return rejected;
}

void addConditionDependencies(const Context& context, Knowledge& known, Expr condition) {
  const Shape shape = context.scalars.asColumn(condition) ? Shape{} : context.facts.shape(condition);
  const auto argument = [&](std::size_t i) { return evaluate(context, known, shape.arguments[i]); };
  const auto name = [&](std::size_t i) { return context.facts.describe(shape.arguments[i]); };
  if (shape.kind == ShapeKind::Equal || shape.kind == ShapeKind::NotDistinct) {
    const Variable left = argument(0);
    known.equate(left, argument(1), because({name(0) + " equals " + name(1)}));
  } else if (shape.kind == ShapeKind::IsNull) {
    known.determine({}, {known.imageOf(argument(0))}, because({name(0) + " is null"}));
  } else if (shape.kind == ShapeKind::AtMostOne) {
    const Variable number = argument(0);
    if (known.variables[number].counts_from_one) known.determine({}, {number}, because({name(0) + " is 1"}));
  } else {
    known.determine({}, {evaluate(context, known, condition)},
                    because({"the filter on " + context.facts.describe(condition)}));
  }
}

// The predicate over the columns that now carry its values, if they all still exist.
std::optional<Expr> overPresentColumns(const Context& context, const Knowledge& known,
                                       const Predicate& predicate, const algebra::ColumnSet& candidates) {
  algebra::Substitution renaming;
  for (const auto& read : predicate.reads) {
    const auto carrier = std::ranges::find_if(candidates, [&](ColumnId column) {
      return known.columns.contains(column) && known.columns.at(column) == read.second;
    });
    if (carrier == candidates.end()) return std::nullopt;
    renaming.emplace(read.first, context.scalars.reference(*carrier));
  }
  return context.scalars.substitute(predicate.condition, renaming);
}

void establishPredicates(const Context& context, Knowledge& known, const Exprs& conditions) {
  if (known.predicates.empty()) return;
  algebra::Columns candidates;
  for (const auto& [column, variable] : known.columns) candidates.push_back(column);
  const algebra::ColumnSet filtered = algebra::Builder(context.scalars).reads(conditions);
  for (const Predicate& predicate : known.predicates) {
    auto present = overPresentColumns(context, known, predicate, filtered);
    if (!present) present = overPresentColumns(context, known, predicate, algebra::setOf(candidates));
    if (!present || !context.facts.implies(conditions, *present)) continue;
    known.inferNotNull({}, {predicate.holds}, because({"a filter implies the index's predicate"}));
  }
}

}  // namespace

Exprs conjunctsOf(const Context& context, const Exprs& conditions) {
  Exprs conjuncts;
  for (const Expr condition : conditions) {
    const Shape shape = context.scalars.asColumn(condition) ? Shape{} : context.facts.shape(condition);
    const Exprs parts =
        shape.kind == ShapeKind::And ? conjunctsOf(context, shape.arguments) : Exprs{condition};
    conjuncts.insert(conjuncts.end(), parts.begin(), parts.end());
  }
  return conjuncts;
}

void assume(const Context& context, Knowledge& known, const Exprs& conditions) {
  const Exprs conjuncts = conjunctsOf(context, conditions);
  for (const Expr condition : conjuncts) {
    const Variables rejected = rejectedNulls(context, known, condition);
    addConditionDependencies(context, known, condition);
    known.inferNotNull({}, rejected);
  }
  establishPredicates(context, known, conjuncts);
}

}  // namespace kept::keys

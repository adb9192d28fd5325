// Expressions. A function's value follows from its arguments' stored images, but not from their
// agreement: 1.0 and 1.00 agree, and their texts do not.

#include "keys/rules.hpp"

namespace kept::keys {
namespace {

Variables leading(const Variables& variables, std::size_t count) {
  return {variables.begin(), variables.begin() + static_cast<std::ptrdiff_t>(count)};
}

void addDependencies(Knowledge& known, const Shape& shape, const Variables& arguments, Variable value) {
  Variables images;
  for (const Variable argument : arguments) images.push_back(known.imageOf(argument));
  known.determine(images, {known.imageOf(value)});
  if (shape.congruent) known.determine(arguments, {value});
  if (shape.injective) known.determine({value}, arguments);
}

void addNonNulls(Knowledge& known, const Shape& shape, const Variables& arguments, Variable value) {
  if (shape.strict > 0) known.inferNotNull({value}, leading(arguments, shape.strict));
  if (shape.not_null_given) known.inferNotNull(leading(arguments, *shape.not_null_given), {value});
  if (shape.kind != Shape::Kind::Coalesce) return;
  for (const Variable argument : arguments) known.inferNotNull({argument}, {value});
}

// The literals that a cast of a column of literals can yield.
Exprs castLiterals(const Context& context, const Knowledge& known, Expr cast) {
  const algebra::ColumnSet reads = context.scalars.columnsOf(cast);
  const auto column = reads.size() == 1 ? known.columns.find(*reads.begin()) : known.columns.end();
  if (column == known.columns.end()) return {};
  Exprs results;
  for (const Expr literal : known.variables[column->second].literals) {
    results.push_back(context.scalars.substitute(cast, {{column->first, literal}}));
    if (context.facts.shape(results.back()).kind != Shape::Kind::Literal) return {};
  }
  return results;
}

Variable evaluateColumn(const Context& context, Knowledge& known, ColumnId column) {
  const bool exact = context.isExact(column);
  const Variable variable = known.variableOf(column, exact);
  if (known.columns.contains(column)) return variable;
  // An outer join can null this copy of a free column, but not the column itself.
  const Variable copy = known.addVariable(exact);
  known.mirror(variable, copy);
  if (!exact) known.equate(known.imageOf(variable), known.imageOf(copy));
  return copy;
}

}  // namespace

std::string Context::describe(const algebra::Columns& columns) const {
  std::string text;
  for (const ColumnId column : columns) {
    text += (text.empty() ? "" : ", ") + facts.describe(scalars.reference(column));
  }
  return "(" + text + ")";
}

Variable evaluate(const Context& context, Knowledge& known, Expr expr) {
  if (const auto column = context.scalars.asColumn(expr)) return evaluateColumn(context, known, *column);
  const Shape shape = context.facts.shape(expr);
  Term term{shape.operation, {}};
  for (const Expr argument : shape.arguments) term.second.push_back(evaluate(context, known, argument));
  const bool exact = context.facts.isExact(expr);
  if (context.facts.isVolatile(expr)) {
    const Variable value = known.addOpaque(exact);
    addNonNulls(known, shape, term.second, value);
    return value;
  }
  if (const auto found = known.terms.find(term); found != known.terms.end()) return found->second.variable;

  const Variable value = known.addVariable(exact);
  addDependencies(known, shape, term.second, value);
  addNonNulls(known, shape, term.second, value);
  known.variables[value].literals =
      shape.kind == Shape::Kind::Literal ? Exprs{expr} : castLiterals(context, known, expr);
  const bool null_on_nulls = shape.strict > 0 || shape.kind == Shape::Kind::Coalesce;
  if (!shape.operation.empty()) known.terms.emplace(std::move(term), TermValue{value, null_on_nulls});
  return value;
}

void addOpaqueColumns(const Context& context, Knowledge& known, const algebra::Columns& columns) {
  for (const ColumnId column : columns) known.columns[column] = known.addOpaque(context.isExact(column));
}

Knowledge project(const Context& context, const algebra::Columns& columns, const Exprs& values,
                  Knowledge known) {
  decltype(known.columns) outputs;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Variable value = evaluate(context, known, values[i]);
    const auto source = context.scalars.asColumn(values[i]);
    const bool alike = !source || context.facts.comparesAlike(*source, columns[i]);
    const Variable output = alike ? value : known.addOpaque(context.isExact(columns[i]));
    if (!alike) known.inferNotNull({value}, {output});
    outputs[columns[i]] = output;
  }
  known.columns = std::move(outputs);
  return known;
}

}  // namespace kept::keys

// Operators that bring in new rows.
#include "keys/rules.hpp"

namespace kept::keys {
namespace {

void addTableKey(const Context& context, Knowledge& known, const TableKey& key) {
  Variables parts;
  for (const Expr part : key.parts) parts.push_back(evaluate(context, known, part));
  Variables guard = key.nulls_distinct ? parts : Variables{};
  for (const Expr condition : key.predicate) {
    Predicate predicate{condition, {}, known.addVariable()};
    for (const ColumnId column : context.scalars.columnsOf(condition)) {
      predicate.reads.emplace_back(column, known.columns.at(column));
    }
    guard.push_back(predicate.holds);
    known.predicates.push_back(std::move(predicate));
  }
  known.addKey(std::move(parts), because(key.reason), std::move(guard));
}

}  // namespace

Knowledge opaque(const Context& context, const Plan& plan) {
  Knowledge known;
  addOpaqueColumns(context, known, plan.columns);
  return known;
}

Knowledge scan(const Context& context, const Plan& plan) {
  Knowledge known = opaque(context, plan);
  const TableFacts table = context.facts.table(plan);
  for (const auto& [column, reason] : table.not_null) {
    known.inferNotNull({}, {known.columns.at(column)}, because(reason));
  }
  for (const TableKey& key : table.keys) addTableKey(context, known, key);
  return known;
}

Knowledge values(const Context& context, const Plan& plan) {
  const std::vector<Exprs>& rows = plan.as<algebra::Values>()->rows;
  Knowledge known = opaque(context, plan);
  if (rows.size() <= 1) known.addKey({}, {});

  Alternatives literals(rows.size(), std::vector<Exprs>(plan.columns.size()));
  for (std::size_t j = 0; j < plan.columns.size(); ++j) {
    bool not_null = true;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Shape shape = context.facts.shape(rows[i][j]);
      not_null = not_null && shape.not_null_given == 0U;
      if (shape.kind == Shape::Kind::Literal) literals[i][j] = {rows[i][j]};
    }
    if (not_null) known.inferNotNull({}, {known.columns.at(plan.columns[j])});
  }
  addLiterals(context, known, plan.columns, literals, [&](const Variables& key, const std::string& names) {
    known.addKey(key, because({"the rows of VALUES differ in " + names}));
  });
  return known;
}

Knowledge unnest(const Context& context, const Plan& plan, Knowledge known) {
  const Variable input_row = known.row;
  known.row = known.addVariable();
  known.inferNotNull({}, {known.row});
  known.determine({known.row}, {input_row});
  addOpaqueColumns(context, known, algebra::addedColumns(plan));
  if (!plan.as<algebra::Unnest>()->ordinality) return known;

  const Variable ordinality = known.columns.at(plan.columns.back());
  known.variables[ordinality].counts_from_one = true;
  known.inferNotNull({}, {ordinality});
  known.addKey({input_row, ordinality}, because({"WITH ORDINALITY numbers the function's rows"}));
  return known;
}

}  // namespace kept::keys

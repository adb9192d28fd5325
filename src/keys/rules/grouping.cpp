// Operators that work group by group. A group's row stands for one of its input rows, so all that
// was known of the input stays true, and the group's keys now determine that row.
#include "keys/closure.hpp"
#include "keys/rules.hpp"

namespace kept::keys {
namespace {

// Variables such that rows which agree on them fall into one group.
Variables groupOf(const Context& context, Knowledge& known, const algebra::Keys& keys) {
  Variables group;
  for (const algebra::Key& key : keys) {
    const Variable value = known.variableOf(key.column, context.isExact(key.column));
    group.push_back(context.facts.groupsByAgreement(key) ? value : known.imageOf(value));
  }
  return group;
}

Knowledge scalarAggregate(const Context& context, const Plan& plan) {
  Knowledge known = opaque(context, plan);
  known.addKey({}, because({"an aggregate without GROUP BY gives one row"}));
  const Exprs& calls = plan.as<algebra::Aggregate>()->calls;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    if (context.facts.call(calls[i]).never_null) known.inferNotNull({}, {known.columns.at(plan.columns[i])});
  }
  return known;
}

struct Call {
  CallFacts facts;
  Variables arguments;
};

std::vector<Call> evaluateCalls(const Context& context, Knowledge& known, const Exprs& exprs) {
  std::vector<Call> calls;
  for (const Expr expr : exprs) {
    Call& call = calls.emplace_back(Call{context.facts.call(expr), {}});
    for (const Expr argument : call.facts.not_null_given.value_or(Exprs{})) {
      call.arguments.push_back(evaluate(context, known, argument));
    }
  }
  return calls;
}

}  // namespace

Knowledge aggregate(const Context& context, const Plan& plan, Knowledge known) {
  const auto& op = *plan.as<algebra::Aggregate>();
  if (op.scalar) return scalarAggregate(context, plan);

  const Variables group = groupOf(context, known, op.keys);
  const std::vector<Call> calls = evaluateCalls(context, known, op.calls);
  const Closure non_null = Closure::ofNonNulls(known);
  Closure same_in_group = Closure::ofDependencies(known);
  Variables given{kEvaluation};
  for (std::size_t i = 0; i < group.size(); ++i) {
    if (context.facts.groupsByAgreement(op.keys[i])) given.push_back(group[i]);
  }
  same_in_group.deriveFrom(given);

  const algebra::Columns keys = algebra::columnsOf(op.keys);
  known = project(context, keys, algebra::Builder(context.scalars).references(keys), std::move(known));
  known.addKey(group,
               because({(op.calls.empty() ? "one row for each distinct " : "one row for each group of ") +
                        context.describe(keys)}));
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const auto& [facts, arguments] = calls[i];
    const ColumnId column = plan.columns[keys.size() + i];
    const Variable result = known.columns[column] = known.addOpaque(context.isExact(column));
    // The arguments must be non-null in all of the group's rows, not just the one that stands for it.
    if (facts.never_null || (facts.not_null_given && non_null.containsAll(arguments))) {
      known.inferNotNull({}, {result}, non_null.proofOf(arguments));
    }
    if (facts.kind == CallFacts::Kind::AnyOf && same_in_group.containsAll(arguments)) {
      known.equate(result, arguments.front(), same_in_group.proofOf(arguments));
    }
  }
  return known;
}

Knowledge window(const Context& context, const Plan& plan, Knowledge known) {
  const auto& op = *plan.as<algebra::Window>();
  const algebra::Columns results = algebra::addedColumns(plan);
  addOpaqueColumns(context, known, results);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const CallFacts call = context.facts.call(op.calls[i]);
    const Variable result = known.columns.at(results[i]);
    if (call.never_null) known.inferNotNull({}, {result});
    if (call.kind != CallFacts::Kind::RowNumber) continue;
    known.variables[result].counts_from_one = true;
    Variables key = groupOf(context, known, op.partition);
    key.push_back(result);
    const std::string within =
        op.partition.empty() ? "" : " of each " + context.describe(algebra::columnsOf(op.partition));
    known.addKey(std::move(key), because({"row_number() numbers the rows" + within}));
  }
  return known;
}

Knowledge topK(const Context& context, const Plan& plan, Knowledge known) {
  const auto& op = *plan.as<algebra::TopK>();
  if (!op.limit || *op.limit > 1 || op.with_ties) return known;
  const std::string text = op.partition.empty()
                               ? "LIMIT leaves at most one row"
                               : "DISTINCT ON " + context.describe(algebra::columnsOf(op.partition));
  known.addKey(groupOf(context, known, op.partition), because({text}));
  return known;
}

}  // namespace kept::keys

// WITH RECURSIVE.
#include <algorithm>

#include "algebra/plan.hpp"
#include "query/make.hpp"
#include "query/translate/translator.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

void collectWithItsSiblings(const Query* query, CommonTableExpr* cte, std::vector<CommonTableExpr*>& found) {
  if (std::count(found.begin(), found.end(), cte) > 0) return;
  found.push_back(cte);
  pg::walk(cte->ctequery, [&](Node* node, int depth) {
    const auto* entry = pg::as<RangeTblEntry>(node);
    if (IsA(node, RangeTblEntry) && entry->rtekind == RTE_CTE &&
        entry->ctelevelsup == static_cast<Index>(depth) + 1) {
      collectWithItsSiblings(query, findCte(query, entry->ctename), found);
    }
    return true;
  });
}

// WITH RECURSIVE <the CTE and those it reads> SELECT * FROM <the CTE>
Query* recursiveQuery(const Query* owner, const RangeTblEntry* reference) {
  std::vector<CommonTableExpr*> needed;
  collectWithItsSiblings(owner, findCte(owner, reference->ctename), needed);
  Query* query = makeSelect();
  query->hasRecursive = true;
  for (auto* cte : pg::each<CommonTableExpr>(owner->cteList)) {
    if (std::count(needed.begin(), needed.end(), cte) > 0) pg::append(query->cteList, pg::copy(cte));
  }
  RangeTblEntry* entry = pg::copy(reference);
  entry->ctelevelsup = 0;
  pg::append(query->rtable, entry);
  pg::append(query->jointree->fromlist, makeEntryReference(1));
  List* variables = NIL;
  pg::call(pg::expandEntry, entry, 1, &variables);
  for (auto* variable : pg::each<Var>(variables)) {
    addOutput(query, variable);
    pg::as<TargetEntry>(llast(query->targetList))->resname =
        strVal(list_nth(entry->eref->colnames, variable->varattno - 1));
  }
  return query;
}

// The step, with the depth of the row that each of its rows is derived from. That needs each to have one.
algebra::PlanPtr withDepth(const algebra::PlanPtr& step, const algebra::Plan& table, ColumnId& depth,
                           algebra::Builder& build) {
  pg::checkStackDepth();
  depth = table.columns.back();
  if (step.get() == &table) return step;
  const auto reads_table = [&](const algebra::PlanPtr& input) {
    return std::ranges::count(nodesOf(input), &table) > 0;
  };
  algebra::Plans inputs = step->inputs;
  const auto below = std::ranges::find_if(inputs, reads_table);
  using Kind = algebra::Join::Kind;
  const auto* join = step->as<algebra::Join>();
  const bool by_rows =
      join != nullptr ? join->kind == Kind::Inner || (join->kind != Kind::Full && below == inputs.begin())
                      : inputs.size() == 1 && !algebra::isStateful(*step);
  if (!by_rows || std::ranges::count_if(inputs, reads_table) != 1)
    throw NoOperator("a step that is not row by row");

  *below = withDepth(*below, table, depth, build);
  const auto* project = step->as<algebra::Project>();
  if (project == nullptr) return algebra::withInputs(*step, inputs);
  const algebra::Expr value = build.scalars.reference(depth);
  depth = build.scalars.newColumn(value);
  return algebra::makePlan(algebra::Project{algebra::concat(project->values, {value})}, inputs,
                           algebra::concat(step->columns, {depth}));
}

}  // namespace

Rows Translator::recursion(const RangeTblEntry* entry, const CommonTableExpr* definition, Scope& scope) {
  Scope& owner = scope.up(entry->ctelevelsup);
  const Query* alone = recursiveQuery(owner.query, entry);
  // A LIMIT may be all that ends the recursion.
  if (!standsAlone(alone) || scope.query->limitCount != nullptr) throw NoOperator("a recursive CTE");
  const Rows whole = opaque(alone, "the recursive CTE \"" + std::string(entry->ctename) + '"');
  const algebra::Opaque& op = *whole.plan->as<algebra::Opaque>();
  if (purpose_ != Purpose::Maintenance || (op.sources.empty() && !op.reads_clock)) return whole;
  try {
    return derivations(definition, alone, owner);
  } catch (const NoOperator&) {
    return whole;
  }
}

Rows Translator::derivations(const CommonTableExpr* definition, const Query* alone, Scope& owner) {
  Scope scope{pg::copy(pg::as<Query>(definition->ctequery)), &owner};
  const auto* op = pg::as<SetOperationStmt>(scope.query->setOperations);
  algebra::Keys keys;
  const algebra::Columns outputs = resultColumns(op, keys);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    expressions_.setName(outputs[i], strVal(list_nth(definition->ctecolnames, static_cast<int>(i))));
  const algebra::Columns columns =
      algebra::concat(outputs, {expressions_.addColumn({INT8OID, -1, InvalidOid, "depth"})});
  const PlanPtr table = algebra::makePlan(algebra::WorkTable{keys}, {}, columns);

  const auto plainBranch = [&](const Node* tree) {
    const Rows rows = branch(tree, outputs, scope);
    return select(rows.plan, rows.outputs);
  };
  const PlanPtr first = plainBranch(op->larg);
  owner.ctes[definition->ctename] = {table, outputs};
  const PlanPtr step = plainBranch(op->rarg);
  ColumnId depth = 0;
  const PlanPtr deeper = withDepth(step, *table, depth, *this);
  const Value next =
      scalars.compute(algebra::Arithmetic::Subtract, scalars.reference(depth), scalars.integer(-1));
  const PlanPtr derived =
      algebra::makePlan(algebra::UnionAll{},
                        {project(first, algebra::concat(references(first->columns), {scalars.integer(0)})),
                         project(deeper, algebra::concat(references(step->columns), {next}))},
                        newColumns(references(columns)));
  const algebra::Columns results = newColumns(references(columns));
  return {algebra::makePlan(algebra::Recursion{op->all, {alone}}, {derived, table}, results),
          {results.begin(), results.end() - 1}};
}

}  // namespace kept::query

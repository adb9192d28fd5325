// DISTINCT and GROUP BY over a trusted key merge no rows.
#include "planner/rewrites.hpp"
#include "query/keys/facts.hpp"
#include "query/keys/types.hpp"

#include "pg/postgres.hpp"

namespace kept::planner {
namespace {

// The column of the query's only source that the expression is, or 0.
int sourceColumn(const void* expression, const OnlySource& source) {
  const auto* var = pg::as<Var>(expression);
  const bool own = IsA(var, Var) && var->varlevelsup == 0 && var->varno == source.index && var->varattno > 0;
  return own ? var->varattno : 0;
}

// Looks through subqueries and plain views that only choose rows and columns.
bool isUniqueOn(const RangeTblEntry* source, const std::vector<int>& columns) {
  pg::checkStackDepth();
  if (isKeptView(source)) return query::hasUniqueIndex(source->relid, columns, query::AsOf::ThisTransaction);
  if (source->rtekind != RTE_SUBQUERY || !goesRowByRow(source->subquery)) return false;
  const OnlySource inner = onlySourceOf(source->subquery);
  if (inner.entry == nullptr) return false;
  std::vector<int> inner_columns;
  for (const int column : columns) {
    const auto* output = pg::as<TargetEntry>(list_nth(source->subquery->targetList, column - 1));
    if (const int inner_column = sourceColumn(output->expr, inner)) inner_columns.push_back(inner_column);
  }
  return isUniqueOn(inner.entry, inner_columns);
}

bool coverKey(List* clauses, List* targets, const OnlySource& source) {
  std::vector<int> columns;
  for (auto* clause : pg::each<SortGroupClause>(clauses)) {
    const Node* value = pg::call(get_sortgroupclause_expr, clause, targets);
    const int column = sourceColumn(value, source);
    if (column != 0 && query::Comparison::of(value).isEquality(clause->eqop)) columns.push_back(column);
  }
  return isUniqueOn(source.entry, columns);
}

}  // namespace

void dropNeedlessGrouping(Query* query) {
  const OnlySource source = onlySourceOf(query);
  if (source.entry == nullptr || query->hasAggs || query->hasTargetSRFs || query->groupingSets != NIL ||
      query->havingQual != nullptr) {
    return;
  }
  if (query->groupClause != NIL) {
    Query ungrouped = *query;
    pg::call(pg::expandGroupReferences, &ungrouped);
    if (!coverKey(query->groupClause, ungrouped.targetList, source)) return;
    query->targetList = ungrouped.targetList;
    pg::call(pg::dropGroupingStep, query);
  }
  if (query->distinctClause != NIL && coverKey(query->distinctClause, query->targetList, source)) {
    query->distinctClause = NIL;
    query->hasDistinctOn = false;
  }
}

}  // namespace kept::planner

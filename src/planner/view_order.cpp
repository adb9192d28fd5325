// An ordinary materialized view stores its rows in its query's order, and users read it so. A kept
// view's rows are updated in place, so a plain read sorts them instead.
#include "catalog/declaration/bindings.hpp"
#include "planner/rewrites.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/parse_clause.h"
}

namespace kept::planner {
namespace {

struct SortColumn {
  int column = 0;
  SortGroupClause clause{};
  Oid collation = InvalidOid;
};
using Order = std::vector<SortColumn>;

int findOutput(const Query* query, const void* value) {
  for (const auto* output : pg::each<TargetEntry>(query->targetList)) {
    if (!output->resjunk && pg::call(equal, output->expr, value)) return output->resno;
  }
  return 0;
}

// As much of the query's ORDER BY, from the left, as is on its outputs. The query that casts to
// declared types repeats the order of the one inside it.
Order orderOf(const Query* query) {
  Order order;
  for (auto* clause : pg::each<SortGroupClause>(query->sortClause)) {
    const TargetEntry* target = pg::call(get_sortgroupclause_tle, clause, query->targetList);
    const auto* value = pg::as<Node>(target->expr);
    const void* bare = IsA(value, CollateExpr) ? pg::as<Node>(pg::as<CollateExpr>(value)->arg) : value;
    const int column = !target->resjunk ? target->resno : findOutput(query, bare);
    if (column == 0) break;
    order.push_back({column, *clause, pg::call(exprCollation, value)});
  }
  return order;
}

TargetEntry* targetFor(Query* query, Node* value) {
  for (auto* target : pg::each<TargetEntry>(query->targetList)) {
    if (pg::call(equal, target->expr, value)) return target;
  }
  const auto position = static_cast<AttrNumber>(list_length(query->targetList) + 1);
  TargetEntry* hidden = pg::call(makeTargetEntry, pg::as<Expr>(value), position, nullptr, true);
  pg::append(query->targetList, hidden);
  return hidden;
}

void sortByView(Query* query, const OnlySource& source) {
  const pg::OpenRelation view(source.entry->relid, NoLock);
  for (SortColumn sort : orderOf(pg::as<Query>(linitial(view->rd_rules->rules[0]->actions)))) {
    const FormData_pg_attribute* column = TupleDescAttr(view->rd_att, sort.column - 1);
    auto* value = pg::as<Expr>(pg::call(makeVar, source.index, column->attnum, column->atttypid,
                                        column->atttypmod, column->attcollation, 0));
    if (OidIsValid(sort.collation) && sort.collation != column->attcollation) {
      value = pg::as<Expr>(pg::call(makeRelabelType, value, column->atttypid, column->atttypmod,
                                    sort.collation, COERCE_IMPLICIT_CAST));
    }
    sort.clause.tleSortGroupRef =
        pg::call(assignSortGroupRef, targetFor(query, pg::as<Node>(value)), query->targetList);
    pg::append(query->sortClause, pg::copy(&sort.clause));
  }
}

ResTarget* selection(Node* field) {
  auto* reference = KEPT_NODE(ColumnRef);
  reference->fields = pg::listOf(field);
  reference->location = -1;
  auto* target = KEPT_NODE(ResTarget);
  target->val = pg::as<Node>(reference);
  target->location = -1;
  return target;
}

}  // namespace

void followViewOrder(Query* query) {
  while (query->commandType == CMD_SELECT && query->sortClause == NIL && goesRowByRow(query)) {
    const OnlySource source = onlySourceOf(query);
    if (source.entry == nullptr || query->hasWindowFuncs) return;
    if (isKeptView(source.entry)) sortByView(query, source);
    if (source.entry->rtekind != RTE_SUBQUERY) return;
    query = source.entry->subquery;
  }
}

PlannedStmt* copyThroughQuery(PlannedStmt* statement) {
  const auto* original = pg::as<CopyStmt>(statement->utilityStmt);
  if (!catalog::readDeclaration(catalog::findRelation(original->relation))) return statement;
  PlannedStmt* rewritten = pg::copy(statement);
  auto* copy = pg::as<CopyStmt>(rewritten->utilityStmt);
  auto* select = KEPT_NODE(SelectStmt);
  for (Node* name : pg::each<Node>(copy->attlist)) pg::append(select->targetList, selection(name));
  if (copy->attlist == NIL) select->targetList = pg::listOf(selection(pg::as<Node>(KEPT_NODE(A_Star))));
  select->fromClause = pg::listOf(copy->relation);
  copy->query = pg::as<Node>(select);
  copy->relation = nullptr;
  copy->attlist = NIL;
  return rewritten;
}

}  // namespace kept::planner

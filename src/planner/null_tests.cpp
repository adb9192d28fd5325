// A NOT NULL column is never null, unless an outer join or a grouping set makes it so.

#include "pg/handles.hpp"
#include "planner/rewrites.hpp"
#include "query/expand.hpp"

#include "pg/postgres.hpp"

namespace kept::planner {
namespace {

bool isNotNull(const RangeTblEntry* source, int column);

bool isNotNull(const Query* query, const void* expression) {
  const auto* var = pg::as<Var>(expression);
  if (!IsA(var, Var) || var->varlevelsup != 0 || var->varattno <= 0 || query->jointree == nullptr)
    return false;
  return query::isUnpadded(query->jointree, var->varno) &&
         isNotNull(rt_fetch(var->varno, query->rtable), var->varattno);
}

bool isNotNull(const RangeTblEntry* source, int column) {
  if (source->rtekind == RTE_SUBQUERY && goesRowByRow(source->subquery)) {
    return isNotNull(source->subquery,
                     pg::as<TargetEntry>(list_nth(source->subquery->targetList, column - 1))->expr);
  }
  if (!isKeptView(source)) return false;
  const pg::OpenRelation view(source->relid, NoLock);
  return TupleDescAttr(view->rd_att, column - 1)->attnotnull && !hasNewerNotNull(source->relid);
}

// Leaves subqueries where they are, since each has its own turn.
Node* folded(const Query* query, Node* expression) {
  const auto foldable = [&](Node* node, int depth) {
    const auto* test = pg::as<NullTest>(node);
    return depth == 0 && IsA(node, NullTest) && !test->argisrow && isNotNull(query, test->arg);
  };
  if (!pg::contains(expression, foldable)) return expression;
  return pg::rewrite(expression, [&](Node* node, int depth) -> Node* {
    if (IsA(node, Query)) return node;
    if (!foldable(node, depth)) return nullptr;
    return pg::call(makeBoolConst, pg::as<NullTest>(node)->nulltesttype == IS_NOT_NULL, false);
  });
}

}  // namespace

void foldNullTests(Query* query) {
  query->jointree = pg::as<FromExpr>(folded(query, pg::as<Node>(query->jointree)));
  // Grouped expressions are matched node for node with the outputs that use them.
  if (query->groupClause != NIL || query->groupingSets != NIL) return;
  query->targetList = pg::as<List>(folded(query, pg::as<Node>(query->targetList)));
}

bool hasNewerNotNull(Oid view) {
  if (!ActiveSnapshotSet() || !IsMVCCSnapshot(GetActiveSnapshot())) return false;
  for (int number = 1;; ++number) {
    const pg::CachedRow column(ATTNUM, view, number);
    if (!column) return false;
    const TransactionId writer = HeapTupleHeaderGetXmin(column.tuple()->t_data);
    if (column.form<FormData_pg_attribute>()->attnotnull &&
        pg::call(XidInMVCCSnapshot, writer, GetActiveSnapshot()) &&
        !TransactionIdIsCurrentTransactionId(writer))
      return true;
  }
}

}  // namespace kept::planner

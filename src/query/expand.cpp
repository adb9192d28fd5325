#include "query/expand.hpp"

#include "pg/handles.hpp"
#include "pg/values/builtins.hpp"

#include "pg/postgres.hpp"

namespace kept::query {

void spellOutDefaults(void* tree) {
  pg::walk(tree, [](Node* node, int /*depth*/) {
    auto* call = pg::as<FuncExpr>(node);
    if (!IsA(node, FuncExpr) || pg::isBuiltIn(call->funcid)) return true;
    const pg::CachedRow function(PROCOID, call->funcid);
    if (function.form<FormData_pg_proc>()->pronargdefaults > 0)
      call->args =
          pg::call(expand_function_arguments, call->args, false, call->funcresulttype, function.tuple());
    return true;
  });
}

Query* storedQuery(Oid view) {
  const pg::OpenRelation relation(view, AccessShareLock);
  for (int i = 0; relation->rd_rules != nullptr && i < relation->rd_rules->numLocks; ++i) {
    const RewriteRule* rule = relation->rd_rules->rules[i];
    if (rule->event == CMD_SELECT) return pg::copy(pg::as<Query>(linitial(rule->actions)));
  }
  pg::raise({ERRCODE_WRONG_OBJECT_TYPE,
             '"' + std::string(RelationGetRelationName(relation.get())) + "\" is not a view"});
}

bool isSource(const RangeTblEntry* entry) { return entry->rtekind == RTE_RELATION && entry->inFromCl; }

std::vector<RangeTblEntry*> sourcesIn(const Query* query) {
  auto entries = pg::nodesIn<RangeTblEntry>(query, T_RangeTblEntry);
  std::erase_if(entries, [](const RangeTblEntry* entry) { return !isSource(entry); });
  return entries;
}

bool readsRelations(const void* tree) {
  return pg::contains(tree, [](Node* node, int /*depth*/) {
    const auto* entry = pg::as<RangeTblEntry>(node);
    return IsA(node, RangeTblEntry) && (isSource(entry) || entry->rtekind == RTE_CTE);
  });
}

bool isUnpadded(const void* from, int index) {
  pg::checkStackDepth();
  const auto has = [&](const Node* item) { return isUnpadded(item, index); };
  if (IsA(from, RangeTblRef)) return pg::as<RangeTblRef>(from)->rtindex == index;
  if (IsA(from, FromExpr)) return pg::each<Node>(pg::as<FromExpr>(from)->fromlist).any(has);
  const auto* join = pg::as<JoinExpr>(from);
  return ((join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT) && has(join->larg)) ||
         ((join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT) && has(join->rarg));
}

Query* expandViews(const Query* query) {
  Query* copy = pg::copy(query);
  pg::call(AcquireRewriteLocks, copy, true, false);
  auto* expanded = pg::as<Query>(linitial(pg::call(QueryRewrite, copy)));
  spellOutDefaults(expanded);
  return expanded;
}

}  // namespace kept::query

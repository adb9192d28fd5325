// An output f(now, a, b) of a subquery becomes the outputs a and b, and each reference to it f(now, a, b).
#include "query/time/hoist_clock.hpp"

#include <map>

#include "query/expand.hpp"
#include "query/make.hpp"
#include "query/time/clock.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

// Whether the time reaches the value other than through a comparison, by plain expressions alone.
bool isValueOfTime(const TargetEntry* target) {
  bool flows = false;
  bool plain = !target->resjunk && target->ressortgroupref == 0 &&
               !pg::call(expression_returns_set, pg::as<Node>(target->expr));
  pg::walk(target->expr, [&](Node* node, int /*depth*/) {
    if (isCondition(node) || !readsClockParameter(node)) return false;
    flows = flows || IsA(node, Param);
    plain = plain && !IsA(node, Aggref) && !IsA(node, WindowFunc) && !IsA(node, SubLink) &&
            !IsA(node, ArrayCoerceExpr) && !IsA(node, CaseExpr);
    return true;
  });
  return flows && plain;
}

bool offersTime(const Query* query) {
  return query->setOperations == nullptr && query->groupingSets == NIL &&
         pg::each<TargetEntry>(query->targetList).any(isValueOfTime);
}

const Var* referenceTo(int index, const Node* node, int depth) {
  const auto* var = pg::as<Var>(node);
  return IsA(node, Var) && var->varno == index && var->varlevelsup == static_cast<Index>(depth) ? var
                                                                                                : nullptr;
}

// Outputs must come before the junk entries of a select list.
Node* exposed(Node* value, RangeTblEntry* entry, int index) {
  Query* subquery = entry->subquery;
  const int outputs = pg::call(ExecCleanTargetListLength, subquery->targetList);
  TargetEntry* target =
      pg::call(makeTargetEntry, pg::as<Expr>(value), outputs + 1, pg::copyText("part"), false);
  subquery->targetList = pg::call(list_insert_nth, subquery->targetList, outputs, target);
  AttrNumber number = 0;
  for (auto* listed : pg::each<TargetEntry>(subquery->targetList)) listed->resno = ++number;
  pg::append(entry->eref->colnames, pg::call(makeString, target->resname));
  return pg::as<Node>(pg::call(makeVarFromTargetEntry, index, target));
}

// The value, in terms of new outputs of the subquery. The old output becomes null.
Node* lifted(TargetEntry* target, RangeTblEntry* entry, int index) {
  Node* value = pg::as<Node>(target->expr);
  target->expr = pg::as<Expr>(
      pg::call(makeNullConst, typeOf(value), pg::call(exprTypmod, value), pg::call(exprCollation, value)));
  return pg::rewrite(value, [&](Node* node, int /*depth*/) -> Node* {
    const bool stays = IsA(node, List) || isFixed(node) || IsA(node, NamedArgExpr) ||
                       (readsClockParameter(node) && !isCondition(node));
    return stays ? nullptr : exposed(node, entry, index);
  });
}

// Under grouping sets, a key that is written out elsewhere too would become null there as well.
bool isKeyOfSets(const Query* query, int index) {
  if (query->groupingSets == NIL) return false;
  Query* plain = pg::copy(query);
  pg::call(pg::expandGroupReferences, plain);
  const List* outputs = rt_fetch(index, query->rtable)->subquery->targetList;
  bool found = false;
  for (auto* clause : pg::each<SortGroupClause>(plain->groupClause)) {
    pg::walk(pg::call(get_sortgroupclause_expr, clause, plain->targetList), [&](Node* node, int depth) {
      const Var* var = referenceTo(index, node, depth);
      found = found ||
              (var != nullptr && isValueOfTime(pg::as<TargetEntry>(list_nth(outputs, var->varattno - 1))));
      return !isCondition(node);
    });
  }
  return found;
}

Query* hoistFrom(Query* query, int index) {
  RangeTblEntry* entry = rt_fetch(index, query->rtable);
  const auto whole_row = [&](Node* node, int depth) {
    return referenceTo(index, node, depth) != nullptr && pg::as<Var>(node)->varattno <= 0;
  };
  if (entry->rtekind != RTE_SUBQUERY || query->setOperations != nullptr || !offersTime(entry->subquery) ||
      !isUnpadded(query->jointree, index) || pg::contains(query, whole_row) || isKeyOfSets(query, index)) {
    return nullptr;
  }
  std::map<int, Node*> values;
  for (auto* target : pg::each<TargetEntry>(pg::call(list_copy, entry->subquery->targetList))) {
    if (isValueOfTime(target)) values[target->resno] = lifted(target, entry, index);
  }
  return pg::as<Query>(pg::rewrite(query, [&](Node* node, int depth) -> Node* {
    const Var* var = referenceTo(index, node, depth);
    return var != nullptr && values.contains(var->varattno) ? shifted(values.at(var->varattno), depth)
                                                            : nullptr;
  }));
}

// Two copies of a query that reads tables might settle an open answer differently.
bool inlineCte(RangeTblEntry* entry, const std::vector<Query*>& levels) {
  if (entry->rtekind != RTE_CTE) return false;
  for (const auto* cte :
       pg::each<CommonTableExpr>(levels.at(levels.size() - 1 - entry->ctelevelsup)->cteList)) {
    const auto* definition = pg::as<Query>(cte->ctequery);
    if (std::strcmp(cte->ctename, entry->ctename) != 0 || cte->cterecursive || !offersTime(definition))
      continue;
    if (cte->cterefcount > 1 && readsRelations(definition)) return false;
    entry->rtekind = RTE_SUBQUERY;
    entry->subquery = pg::copy(definition);
    pg::call(IncrementVarSublevelsUp, pg::as<Node>(entry->subquery),
             static_cast<int>(std::exchange(entry->ctelevelsup, 0)), 1);
    return true;
  }
  return false;
}

// The parts of a value of the time that come from a row. Nothing unless the value is null whenever they are.
std::optional<std::vector<Node*>> strictArgumentsOf(const void* value) {
  std::vector<Node*> parts;
  bool strict = true;
  pg::walk(value, [&](Node* node, int /*depth*/) {
    if (IsA(node, List)) return true;
    if (isClockParameter(node) || isFixed(node)) return false;
    if (!readsClockParameter(node)) {
      parts.push_back(node);
      return false;
    }
    const Oid function = callIn(node).first;
    strict = strict && OidIsValid(function) && pg::call(func_strict, function);
    return strict;
  });
  return strict ? std::optional(parts) : std::nullopt;
}

// (SELECT f(now, a) FROM ...) becomes f(now, (SELECT a FROM ...)), which is null as well if there is no row.
Node* outOfScalarSubquery(const Node* node) {
  if (!IsA(node, SubLink) || pg::as<SubLink>(node)->subLinkType != EXPR_SUBLINK) return nullptr;
  const auto* subquery = pg::as<Query>(pg::as<SubLink>(node)->subselect);
  const auto* output = pg::as<TargetEntry>(linitial(subquery->targetList));
  const auto parts =
      offersTime(subquery) && isValueOfTime(output) ? strictArgumentsOf(output->expr) : std::nullopt;
  if (!parts || parts->size() != 1) return nullptr;
  auto* link = pg::as<SubLink>(pg::copy(node));
  pg::as<TargetEntry>(linitial(pg::as<Query>(link->subselect)->targetList))->expr =
      pg::as<Expr>(parts->front());
  return pg::rewrite(output->expr, [&](Node* part, int /*depth*/) {
    return part == parts->front() ? pg::as<Node>(link) : nullptr;
  });
}

bool hoistFromScalarSubqueries(Query* root) {
  bool done = false;
  *root = *pg::as<Query>(pg::rewrite(root, [&](Node* node, int /*depth*/) {
    Node* hoisted = outOfScalarSubquery(node);
    done = done || hoisted != nullptr;
    return hoisted;
  }));
  return done;
}

// One step, somewhere in the tree. Answers whether there was one to take.
bool hoistOnce(Query* root) {
  std::vector<Query*> levels;
  bool done = false;
  pg::walk(root, [&](Node* node, int depth) {
    if (done || !IsA(node, Query)) return !done;
    auto* query = pg::as<Query>(node);
    levels.resize(query == root ? 0 : depth + 1);
    levels.push_back(query);
    for (int index = 1; !done && index <= list_length(query->rtable); ++index) {
      Query* hoisted = hoistFrom(query, index);
      if (hoisted != nullptr) *query = *hoisted;
      done = hoisted != nullptr || inlineCte(rt_fetch(index, query->rtable), levels);
    }
    return !done;
  });
  return done;
}

}  // namespace

Query* withClockHoisted(const Query* query) {
  Query* copy = pg::copy(query);
  for (bool more = readsClockParameter(copy); more; more = hoistOnce(copy) || hoistFromScalarSubqueries(copy))
    pg::checkForInterrupts();
  return copy;
}

}  // namespace kept::query

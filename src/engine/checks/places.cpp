#include "engine/checks/places.hpp"

#include <optional>

#include "pg/compat/functions.hpp"
#include "pg/names.hpp"
#include "query/functions/origin.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {
namespace {

// Of a construct, as one query level sees it.
struct Place {
  std::string part{};                // a column or a clause of this level
  int column = 0;                    // the output that it reaches, if any
  std::vector<std::string> inner{};  // the views and functions on the way there, from the innermost
};

using NodeTest = FunctionRef<bool(Node*, int depth)>;

Place placeIn(const Query* query, const void* wanted);

bool hasNode(const void* tree, const void* wanted) {
  return pg::contains(tree, [&](Node* node, int /*depth*/) { return node == wanted; });
}

Place columnAt(const TargetEntry* target) {
  const std::string name = target->resname != nullptr ? target->resname : "?column?";
  return {"column \"" + name + '"', target->resno};
}

// On the way out of a node into the query around it, which may be another function's body or none.
void noteFunctionLeft(const void* node, const Query* around, std::vector<std::string>& inner) {
  const Oid function = query::originOf(node);
  if (!OidIsValid(function) || function == query::originOf(around)) return;
  const std::string name = "function " + std::string(pg::call(format_procedure, function));
  if (inner.empty() || inner.back() != name) inner.push_back(name);
}

// The first output or clause that has such a node.
std::optional<Place> partWith(const Query* query, NodeTest test) {
  for (const auto* target : pg::each<TargetEntry>(query->targetList)) {
    if (!pg::contains(target->expr, test)) continue;
    return target->resjunk ? Place{"a grouping or sort key"} : columnAt(target);
  }
  const std::initializer_list<std::pair<const void*, const char*>> clauses{
      {query->jointree->quals, "the WHERE clause"}, {query->jointree->fromlist, "a join's condition"},
      {query->havingQual, "the HAVING clause"},     {query->limitCount, "the LIMIT clause"},
      {query->limitOffset, "the OFFSET clause"},    {query->windowClause, "a window's frame"}};
  for (const auto& [clause, words] : clauses) {
    if (pg::contains(clause, test)) return Place{words};
  }
  return std::nullopt;
}

// Whether the node is that column of the range table's entry. Column 0 stands for any.
bool readsColumn(const Query* query, const Node* node, int depth, int index, int column) {
  const auto* var = pg::as<Var>(node);
  if (!IsA(node, Var) || std::cmp_not_equal(var->varlevelsup, depth)) return false;
  if (var->varno == index) return column == 0 || var->varattno == 0 || var->varattno == column;
  const List* behind = pg::expressionsBehind(rt_fetch(var->varno, query->rtable));
  return var->varattno > 0 && var->varattno <= list_length(behind) &&
         pg::contains(list_nth(behind, var->varattno - 1), [&](Node* part, int its_depth) {
           return readsColumn(query, part, its_depth, index, column);
         });
}

Place userOf(const Query* query, int index, int column) {
  if (query->setOperations != nullptr && column > 0)
    return columnAt(pg::as<TargetEntry>(list_nth(query->targetList, column - 1)));
  return partWith(query,
                  [&](Node* node, int depth) { return readsColumn(query, node, depth, index, column); })
      .value_or(Place{"the FROM clause"});
}

// From the place in a subquery that the entry reads.
Place through(const Query* query, int index, Place below) {
  const RangeTblEntry* entry = rt_fetch(index, query->rtable);
  const Oid view = pg::viewBehind(entry);
  if (OidIsValid(view)) below.inner.push_back(below.part + " of view " + pg::quotedRelationName(view));
  if (entry->rtekind == RTE_SUBQUERY) noteFunctionLeft(entry->subquery, query, below.inner);
  Place place = below.column > 0 ? userOf(query, index, below.column)
                                 : Place{below.inner.empty() ? below.part : "the FROM clause"};
  place.inner = std::move(below.inner);
  return place;
}

// Of the subqueries among the expressions, that which has the node.
std::vector<std::string> innerPlaces(const Query* query, const void* expressions, const void* wanted) {
  std::vector<std::string> inner;
  pg::walk(expressions, [&](Node* node, int /*depth*/) {
    if (node != wanted && !IsA(node, Query)) return true;
    if (!hasNode(node, wanted)) return false;
    if (IsA(node, Query)) inner = placeIn(pg::as<Query>(node), wanted).inner;
    noteFunctionLeft(node, query, inner);
    return false;
  });
  return inner;
}

std::optional<Place> placeInEntry(const Query* query, int index, const void* wanted) {
  const RangeTblEntry* entry = rt_fetch(index, query->rtable);
  if (entry == wanted) {
    // A function's table is better found by the column that it is read for.
    return OidIsValid(query::originOf(query)) ? Place{"the FROM clause", 1} : Place{"the FROM clause"};
  }
  if (entry->rtekind == RTE_SUBQUERY && hasNode(entry->subquery, wanted))
    return through(query, index, placeIn(entry->subquery, wanted));
  const List* behind = pg::expressionsBehind(entry);
  const List* others = pg::listOf(entry->functions, entry->tablefunc, entry->values_lists);
  int column = 0;
  for (int i = 0; i < list_length(behind); ++i)
    column = hasNode(list_nth(behind, i), wanted) ? i + 1 : column;
  if (column == 0 && !hasNode(others, wanted)) return std::nullopt;
  Place place = userOf(query, index, column);
  place.inner = innerPlaces(query, column > 0 ? behind : others, wanted);
  return place;
}

Place placeInCte(const Query* query, const CommonTableExpr* cte, const void* wanted) {
  Place below = placeIn(pg::as<Query>(cte->ctequery), wanted);
  const std::string name = "WITH query \"" + std::string(cte->ctename) + '"';
  for (int index = 1; index <= list_length(query->rtable) && below.column > 0; ++index) {
    const RangeTblEntry* entry = rt_fetch(index, query->rtable);
    if (entry->rtekind != RTE_CTE || entry->ctelevelsup > 0 || std::strcmp(entry->ctename, cte->ctename) != 0)
      continue;
    below.inner.push_back(below.part + " of " + name);
    return through(query, index, below);
  }
  return {below.part + " of " + name, 0, below.inner};
}

Place placeIn(const Query* query, const void* wanted) {
  pg::checkStackDepth();
  if (query == wanted) return {"the query"};
  for (int index = 1; index <= list_length(query->rtable); ++index) {
    if (auto place = placeInEntry(query, index, wanted)) return *place;
  }
  for (const auto* cte : pg::each<CommonTableExpr>(query->cteList)) {
    if (hasNode(cte->ctequery, wanted)) return placeInCte(query, cte, wanted);
  }
  Place place =
      partWith(query, [&](Node* node, int /*depth*/) { return node == wanted; }).value_or(Place{"the query"});
  place.inner = innerPlaces(query,
                            pg::listOf(query->targetList, query->jointree, query->havingQual,
                                       query->limitCount, query->limitOffset),
                            wanted);
  return place;
}

}  // namespace

std::string placeOf(const Query* expanded, const void* node) {
  if (node == expanded || !hasNode(expanded, node)) return "";
  Place place = placeIn(expanded, node);
  place.inner.push_back(place.part);
  return "It stands in " + pg::join(place.inner, ", used by ") + '.';
}

}  // namespace kept::engine

// Window functions. Windows with the same PARTITION BY and ORDER BY must see tied rows in one order, so
// they become one operator with several frames.
#include "query/make.hpp"
#include "query/translate/translator.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

bool sortsAlike(const WindowClause* first, const WindowClause* second) {
  return pg::call(equal, first->partitionClause, second->partitionClause) &&
         pg::call(equal, first->orderClause, second->orderClause);
}

std::vector<std::vector<const WindowClause*>> windowsBySort(const Query* query) {
  std::vector<std::vector<const WindowClause*>> groups;
  for (const auto* clause : pg::each<WindowClause>(query->windowClause)) {
    const auto group =
        std::ranges::find_if(groups, [&](const auto& known) { return sortsAlike(known.front(), clause); });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(clause);
  }
  return groups;
}

std::vector<const Node*> callsOver(const WindowClause* clause, const Query* query) {
  std::vector<const Node*> calls;
  pg::walk(query->targetList, [&](Node* node, int /*depth*/) {
    if (IsA(node, WindowFunc) && pg::as<WindowFunc>(node)->winref == clause->winref) calls.push_back(node);
    return !IsA(node, Query);
  });
  return calls;
}

WindowClause* frameOf(const WindowClause* clause, int number) {
  WindowClause* frame = pg::copy(clause);
  frame->partitionClause = frame->orderClause = NIL;
  frame->name = frame->refname = nullptr;
  frame->winref = number;
  const auto is_column = [](Node* node, int depth) {
    return IsA(node, Var) && pg::as<Var>(node)->varlevelsup >= static_cast<Index>(depth);
  };
  if (needsOperators(pg::as<Node>(frame)) || pg::contains(frame, is_column))
    throw NoOperator("a window frame that is not constant");
  return frame;
}

}  // namespace

void Translator::addWindows(Scope& scope, Rows& rows) {
  const Query* query = scope.query;
  const auto keysFor = [&](const List* clauses) {
    algebra::Keys keys;
    for (auto* clause : pg::each<SortGroupClause>(clauses)) {
      const Value value =
          expression(pg::call(get_sortgroupclause_expr, clause, query->targetList), scope, rows.plan);
      if (pg::call(expression_returns_set, nodeOf(value)))
        throw NoOperator("a set-returning function in a window");
      keys.push_back(keyOf(clause, columnFor(rows.plan, value)));
    }
    return keys;
  };
  for (auto& clauses : windowsBySort(query)) {
    std::erase_if(clauses, [&](const WindowClause* clause) { return callsOver(clause, query).empty(); });
    if (clauses.empty()) continue;
    algebra::Window window{keysFor(clauses.front()->partitionClause), keysFor(clauses.front()->orderClause),
                           rows.order};
    List* frames = NIL;
    std::vector<const Node*> calls;
    for (const WindowClause* clause : clauses) {
      pg::append(frames, frameOf(clause, list_length(frames) + 1));
      for (const Node* call : callsOver(clause, query)) {
        calls.push_back(call);
        window.calls.push_back({translateChildren(call, scope, rows.plan)});
        pg::as<WindowFunc>(window.calls.back().handle)->winref = list_length(frames);
      }
    }
    window.frame = {frames};
    const algebra::Columns results = newColumns(window.calls);
    for (std::size_t i = 0; i < calls.size(); ++i)
      scope.computed.emplace_back(calls[i], scalars.reference(results[i]));
    rows.plan =
        algebra::makePlan(std::move(window), {rows.plan}, algebra::concat(rows.plan->columns, results));
  }
}

}  // namespace kept::query

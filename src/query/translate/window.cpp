// Window functions. Windows with the same PARTITION BY and ORDER BY must see tied rows in one order, so
// they become one operator with several frames.
#include "pg/values/builtins.hpp"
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

WindowClause* bareFrameOf(const WindowClause* clause, int number) {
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

// A running total can go on from an earlier row's, and an average cannot.
bool isRunningAverage(const WindowFunc* call, const WindowClause* clause) {
  return (clause->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING) != 0 &&
         pg::isBuiltIn(call->winfnoid) && std::strcmp(pg::call(get_func_name, call->winfnoid), "avg") == 0 &&
         (call->wintype == NUMERICOID || call->wintype == FLOAT8OID);
}

algebra::Exprs asSumAndCount(const WindowFunc* average) {
  WindowFunc* sum = pg::copy(average);
  sum->winfnoid = sum->wintype == NUMERICOID ? F_SUM_NUMERIC : F_SUM_FLOAT8;
  sum->args = pg::listOf(makeCast(linitial(sum->args), sum->wintype));
  WindowFunc* count = pg::copy(average);
  count->winfnoid = F_COUNT_ANY;
  count->wintype = INT8OID;
  return {{sum}, {count}};
}

// PostgreSQL starts an average's sum from zero, so that it is never -0.
algebra::Expr quotientOf(algebra::Expr sum, algebra::Expr count) {
  const Oid type = typeOf(sum.handle);
  const void* dividend = type == FLOAT8OID
                             ? makeCall(F_FLOAT8PL, type, pg::listOf(makeFloatConstant(0), sum.handle))
                             : sum.handle;
  return {makeCall(type == FLOAT8OID ? F_FLOAT8DIV : F_NUMERIC_DIV, type,
                   pg::listOf(dividend, makeCast(count.handle, type)))};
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
    algebra::Window window{keysFor(clauses.front()->partitionClause), keysFor(clauses.front()->orderClause)};
    window.presort = presortOf(window, clauses.front(), rows, query);
    List* frames = NIL;
    algebra::Columns results;
    for (const WindowClause* clause : clauses) {
      pg::append(frames, bareFrameOf(clause, list_length(frames) + 1));
      for (const Node* call : callsOver(clause, query)) {
        auto* translated =
            pg::as<WindowFunc>(withStepsAsColumns(translateChildren(call, scope, rows.plan), rows.plan));
        translated->winref = list_length(frames);
        const bool splits = purpose_ == Purpose::Maintenance && isRunningAverage(translated, clause);
        const Values calls = splits ? asSumAndCount(translated) : Values{{translated}};
        const algebra::Columns columns = newColumns(calls);
        const Values values = references(columns);
        scope.computed.emplace_back(call, splits ? quotientOf(values[0], values[1]) : values[0]);
        window.calls = algebra::concat(std::move(window.calls), calls);
        results = algebra::concat(std::move(results), columns);
      }
    }
    window.frame = {frames};
    rows.plan =
        algebra::makePlan(std::move(window), {rows.plan}, algebra::concat(rows.plan->columns, results));
  }
}

}  // namespace kept::query

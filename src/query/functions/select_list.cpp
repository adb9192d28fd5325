#include "query/functions/select_list.hpp"

#include "pg/compat/functions.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

using NodeSet = std::set<const Node*>;

bool isCall(const Node* node) { return IsA(node, FuncExpr) || IsA(node, OpExpr); }

bool givesSet(const Node* node) {
  return IsA(node, FuncExpr) ? pg::as<FuncExpr>(node)->funcretset
                             : IsA(node, OpExpr) && pg::as<OpExpr>(node)->opretset;
}

// Whether it is the value of a grouped expression, as opposed to a grouped column.
bool isGrouped(const Query* query, const Node* node) {
  if (const auto* var = pg::as<Var>(node); IsA(node, Var)) {
    if (var->varlevelsup > 0 || var->varattno <= 0) return false;
    const RangeTblEntry* entry = rt_fetch(var->varno, query->rtable);
    const List* behind = entry->rtekind != RTE_JOIN ? pg::expressionsBehind(entry) : NIL;
    return behind != NIL && !IsA(list_nth(behind, var->varattno - 1), Var);
  }
  return !IsA(node, Const) && pg::each<SortGroupClause>(query->groupClause).any([&](SortGroupClause* clause) {
    return pg::call(equal, pg::call(get_sortgroupclause_expr, clause, query->targetList), node);
  });
}

// What is below these is computed before the groups are, or in another query.
bool isEarlier(const Query* query, const Node* node) {
  return IsA(node, Query) || IsA(node, Aggref) || IsA(node, GroupingFunc) || isGrouped(query, node);
}

bool hasFixedArgument(const Query* query, const Node* call) {
  bool found = false;
  pg::walk(call, [&](Node* node, int /*depth*/) {
    if (node == call) return true;
    found = found || IsA(node, WindowFunc) || givesSet(node) || isGrouped(query, node);
    return !found && !isEarlier(query, node);
  });
  return found;
}

bool isWindowKey(const Query* query, const TargetEntry* target) {
  return pg::each<WindowClause>(query->windowClause).any([&](const WindowClause* window) {
    const auto is_target = [&](const SortGroupClause* key) {
      return key->tleSortGroupRef == target->ressortgroupref;
    };
    return pg::each<SortGroupClause>(window->partitionClause).any(is_target) ||
           pg::each<SortGroupClause>(window->orderClause).any(is_target);
  });
}

// Different sets in a select list advance together, which a join does not do.
bool isOnlySet(const Query* query, const Node* call) {
  bool only = true;
  pg::walk(query->targetList, [&](Node* node, int /*depth*/) {
    only = only && (!givesSet(node) || pg::call(equal, node, call));
    return !IsA(node, Query);
  });
  return only;
}

class Splitter {
 public:
  Splitter(Query* query, CallWriter& writer) : query_(query), writer_(writer) {
    for (const auto* target : pg::each<TargetEntry>(query->targetList)) {
      if (!isWindowKey(query, target)) findCalls(target->expr);
    }
    if (!query->hasWindowFuncs && !query->hasTargetSRFs) findCalls(query->havingQual);
  }

  void split() {
    if (calls_.empty()) return;
    Query* outer = makeSelect();
    for (auto* target : pg::each<TargetEntry>(query_->targetList)) {
      TargetEntry* lifted = pg::call(flatCopyTargetEntry, target);
      lifted->expr = pg::as<Expr>(hasCalls(target) ? inOuter(target->expr) : exposed(target));
      pg::append(outer->targetList, lifted);
    }
    if (hasCalls(query_->havingQual))
      outer->jointree->quals = inOuter(std::exchange(query_->havingQual, nullptr));
    std::swap(outer->sortClause, query_->sortClause);
    std::swap(outer->distinctClause, query_->distinctClause);
    std::swap(outer->hasDistinctOn, query_->hasDistinctOn);
    std::swap(outer->limitCount, query_->limitCount);
    std::swap(outer->limitOffset, query_->limitOffset);
    std::swap(outer->limitOption, query_->limitOption);
    query_->targetList = inner_outputs_;
    query_->hasTargetSRFs = query_->hasTargetSRFs && set_ == nullptr;

    Query* inner = pg::copy(query_);
    pg::call(IncrementVarSublevelsUp, pg::as<Node>(inner), 1, 1);
    for (Query* part : {inner, set_}) {
      if (part != nullptr)
        pg::append(outer->jointree->fromlist, makeEntryReference(addSubquery(outer, part)));
    }
    outer->hasSubLinks = true;
    *query_ = *outer;
  }

 private:
  static constexpr int kInner = 1;
  static constexpr int kSet = 2;

  [[nodiscard]] bool staysInside(const Node* node) const {
    return isEarlier(query_, node) || IsA(node, WindowFunc) || IsA(node, SubLink) || givesSet(node) ||
           (IsA(node, Var) && pg::as<Var>(node)->varlevelsup == 0);
  }

  void findCalls(const void* expression) {
    pg::walk(expression, [&](Node* node, int /*depth*/) {
      const bool lifts = isCall(node) && !isGrouped(query_, node) &&
                         (givesSet(node) ? isOnlySet(query_, node) : hasFixedArgument(query_, node)) &&
                         writer_.needsSubquery(node);
      if (lifts) calls_.insert(node);
      return lifts || !staysInside(node);
    });
  }

  [[nodiscard]] bool hasCalls(const void* tree) const {
    return pg::contains(tree, [&](Node* node, int /*depth*/) { return calls_.contains(node); });
  }

  Node* exposed(TargetEntry* target) {
    TargetEntry* output = pg::call(flatCopyTargetEntry, target);
    output->resno = static_cast<AttrNumber>(list_length(inner_outputs_) + 1);
    output->resjunk = false;
    if (output->resname == nullptr) output->resname = pg::copyText("?column?");
    pg::append(inner_outputs_, output);
    return pg::as<Node>(pg::call(makeVarFromTargetEntry, kInner, output));
  }

  Node* inOuter(const void* expression) {
    return pg::rewrite(expression, [&](Node* node, int /*depth*/) -> Node* {
      if (!calls_.contains(node))
        return staysInside(node) ? exposed(pg::call(makeTargetEntry, pg::as<Expr>(node), 0, nullptr, false))
                                 : nullptr;
      if (!givesSet(node)) return writer_.value(withOuterArguments(node));
      if (set_ == nullptr) set_ = writer_.values(withOuterArguments(node));
      return pg::as<Node>(
          pg::call(makeVarFromTargetEntry, kSet, pg::as<TargetEntry>(linitial(set_->targetList))));
    });
  }

  Node* withOuterArguments(const Node* call) {
    return pg::rewrite(call,
                       [&](Node* node, int /*depth*/) { return node == call ? nullptr : inOuter(node); });
  }

  Query* query_;
  CallWriter& writer_;
  NodeSet calls_;
  List* inner_outputs_ = NIL;
  Query* set_ = nullptr;
};

}  // namespace

std::set<const Node*> callsWithFixedArguments(Query* query) {
  // Only so is a grouped expression equal to each of its uses.
  if (query->groupClause != NIL) {
    query->targetList = pg::as<List>(pg::call(pg::expandJoinAliases, query, pg::as<Node>(query->targetList)));
    query->havingQual = pg::call(pg::expandJoinAliases, query, query->havingQual);
  }
  NodeSet calls;
  pg::walk(pg::listOf(query->targetList, query->havingQual), [&](Node* node, int /*depth*/) {
    if (isEarlier(query, node)) return false;
    if (isCall(node) && hasFixedArgument(query, node)) calls.insert(node);
    return true;
  });
  return calls;
}

void splitForCalls(Query* query, CallWriter& writer) {
  const bool limit_reads =
      pg::call(checkExprHasSubLink, pg::as<Node>(pg::listOf(query->limitCount, query->limitOffset)));
  // DISTINCT ON comes before or after the sets, by rules of its own.
  if (query->rowMarks == NIL && !limit_reads && !(query->hasDistinctOn && query->hasTargetSRFs))
    Splitter(query, writer).split();
}

}  // namespace kept::query

//   f(CASE WHEN c THEN a ELSE b END) = CASE WHEN c THEN f(a) ELSE f(b) END
//
// for any f. The other choices are written as a CASE first. coalesce(f(a), f(b)) would be wrong where f gives
// null, and least(f(a), f(b)) where f turns back, as the hour of the day does.
#include "query/time/choices.hpp"

#include <set>

#include "query/expand.hpp"
#include "query/make.hpp"
#include "query/time/clock.hpp"
#include "query/time/steps.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

// Of the same kind, among fewer arguments.
template <class Choice>
Node* among(const Choice* choice, List* arguments) {
  if (list_length(arguments) == 1) return pg::as<Node>(linitial(arguments));
  Choice* fewer = pg::copy(choice);
  fewer->args = arguments;
  return pg::as<Node>(fewer);
}

Node* asCase(const CoalesceExpr* choice) {
  const void* first = linitial(choice->args);
  return makeCase(makeNullTest(pg::copy(pg::as<Node>(first)), false), first,
                  among(choice, pg::call(list_copy_tail, choice->args, 1)));
}

// Both pass over nulls.
Node* asCase(const MinMaxExpr* choice) {
  int position = 0;
  while (!readsClockParameter(list_nth(choice->args, position))) ++position;
  const auto* moving = pg::as<Node>(list_nth(choice->args, position));
  const Node* other =
      among(choice, pg::call(list_delete_nth_cell, pg::call(list_copy, choice->args), position));
  const Node* wins = makeTest(choice->op == IS_LEAST ? "<" : ">", pg::copy(moving), pg::copy(other));
  return makeCase(makeOr(pg::listOf(wins, makeNullTest(pg::copy(other), true))), moving, other);
}

// Null for what is no choice. Two copies of a subquery might settle an open answer differently.
Node* caseOf(Node* node) {
  if (IsA(node, CaseExpr)) return pg::copy(node);
  if (pg::contains(node, [](Node* part, int /*depth*/) { return IsA(part, SubLink); })) return nullptr;
  if (const auto* choice = pg::as<CoalesceExpr>(node);
      IsA(node, CoalesceExpr) && list_length(choice->args) > 1)
    return asCase(choice);
  const auto* extreme = pg::as<MinMaxExpr>(node);
  // Equal intervals and numbers can differ in other ways.
  return IsA(node, MinMaxExpr) && list_length(extreme->args) > 1 &&
                 pg::call(TypeCategory, extreme->minmaxtype) == TYPCATEGORY_DATETIME
             ? asCase(extreme)
             : nullptr;
}

// The argument through which stepOf follows the time.
Node* movingArgumentOf(const Node* call) {
  if (IsA(call, RelabelType)) return pg::as<Node>(pg::as<RelabelType>(call)->arg);
  for (auto* argument : pg::each<Node>(callIn(call).second)) {
    if (readsClockParameter(argument)) return argument;
  }
  return nullptr;
}

class Distributor {
 public:
  explicit Distributor(const Query* root) {
    for (const auto* query : pg::nodesIn<Query>(root, T_Query)) {
      for (auto* clause : pg::each<SortGroupClause>(query->groupClause))
        grouped_.push_back(pg::call(get_sortgroupclause_expr, clause, query->targetList));
      noteConditions(query->jointree);
    }
  }

  [[nodiscard]] Node* within(const void* tree) const {
    return pg::rewrite(tree, [&](Node* node, int /*depth*/) -> Node* {
      Node* moved = in_conditions_.contains(node) ? nullptr : distributed(node);
      return moved != nullptr ? within(moved) : nullptr;
    });
  }

 private:
  // The operand of IN, ANY or ALL is a value by which a join finds its matches. An aggregate is an outer
  // query's.
  void noteConditions(const FromExpr* joins) {
    pg::walk(joins, [&](Node* node, int /*depth*/) {
      in_conditions_.insert(node);
      return !IsA(node, Query) && !IsA(node, Aggref) && !(IsA(node, SubLink) && readsRelations(node));
    });
  }

  // Above the grouping, the columns of such an expression are gone.
  [[nodiscard]] bool isGrouped(const Node* node) const {
    return std::ranges::any_of(grouped_, [&](const Node* key) { return pg::call(equal, key, node); });
  }

  // Null unless the time is in some branches, and then moves in steps in each.
  [[nodiscard]] Node* distributed(const Node* value) const {
    pg::checkStackDepth();
    Node* choice = movingArgumentOf(value);
    while (choice != nullptr && !isGrouped(choice) && movingArgumentOf(choice) != nullptr)
      choice = movingArgumentOf(choice);
    if (choice == nullptr || isGrouped(choice) || !readsClockParameter(choice) || stepsIn(choice) ||
        pg::call(expression_returns_set, pg::as<Node>(value)))
      return nullptr;
    auto* result = pg::as<CaseExpr>(caseOf(choice));
    bool any_moves = false;
    const auto apply = [&](Expr*& branch) {
      any_moves = any_moves || readsClockParameter(branch);
      Node* applied = pg::rewrite(
          value, [&](Node* node, int /*depth*/) { return node == choice ? pg::as<Node>(branch) : nullptr; });
      if (readsClockParameter(branch) && !isSlowStep(applied)) applied = distributed(applied);
      branch = pg::as<Expr>(applied);
      return applied != nullptr;
    };
    if (result == nullptr || !apply(result->defresult)) return nullptr;
    for (auto* when : pg::each<CaseWhen>(result->args)) {
      if (!apply(when->result)) return nullptr;
    }
    result->casetype = typeOf(value);
    result->casecollid = pg::call(exprCollation, value);
    return any_moves ? pg::as<Node>(result) : nullptr;
  }

  std::vector<const Node*> grouped_;
  std::set<const Node*> in_conditions_;
};

}  // namespace

Query* withStepsInBranches(const Query* query) { return pg::as<Query>(Distributor(query).within(query)); }

}  // namespace kept::query

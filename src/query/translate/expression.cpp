// Expressions: Vars become columns, and what is not a function of one row becomes an operator.
#include "query/expand.hpp"
#include "query/make.hpp"
#include "query/time/clock.hpp"
#include "query/translate/guards.hpp"
#include "query/translate/translator.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "optimizer/clauses.h"
}

namespace kept::query {
namespace {

const algebra::Expr* findComputed(const Scope& scope, const Node* node) {
  // Grouping sets can group two equal entries of the select list apart.
  for (const auto& [raw, value] : scope.computed) {
    if (raw == node) return &value;
  }
  for (const auto& [raw, value] : scope.computed) {
    if (IsA(raw, Const)) continue;  // an equal constant elsewhere is not the grouped one
    const bool same = IsA(raw, Var) && IsA(node, Var)
                          ? pg::as<Var>(raw)->varno == pg::as<Var>(node)->varno &&
                                pg::as<Var>(raw)->varattno == pg::as<Var>(node)->varattno &&
                                pg::as<Var>(raw)->varlevelsup == 0
                          : nodeTag(raw) == nodeTag(node) && pg::call(equal, raw, node);
    if (same) return &value;
  }
  return nullptr;
}

// How many query levels above its place an aggregate or GROUPING() belongs.
std::optional<Index> groupLevelOf(const Node* node) {
  if (IsA(node, Aggref)) return pg::as<Aggref>(node)->agglevelsup;
  if (IsA(node, GroupingFunc)) return pg::as<GroupingFunc>(node)->agglevelsup;
  return std::nullopt;
}

// One that reads no table stays an expression, unless its value rests on a comparison with the time, which
// only a row can have as a column.
bool needsJoin(const SubLink* link) {
  const auto is_timed = [](Node* node, int /*depth*/) {
    return isCondition(node) && movesAtEveryInstant(node);
  };
  return readsRelations(link->subselect) ||
         (!isCondition(pg::as<Node>(link)) && pg::contains(link->subselect, is_timed));
}

// Writes b = a as a = b wherever the first branch of the OR has that, so that the two are seen to be one.
Node* withFirstBranchsOperandOrder(const Node* disjunction) {
  std::vector<std::pair<const OpExpr*, const Node*>> mirrored;
  for (const Node* test : conjunctsOf(pg::as<Node>(linitial(pg::as<BoolExpr>(disjunction)->args)))) {
    if (!IsA(test, OpExpr) || list_length(pg::as<OpExpr>(test)->args) != 2) continue;
    OpExpr* mirror = pg::copy(pg::as<OpExpr>(test));
    if (!OidIsValid(pg::call(get_commutator, mirror->opno))) continue;
    pg::call(CommuteOpExpr, mirror);
    mirrored.emplace_back(mirror, test);
  }
  return pg::rewrite(disjunction, [&](Node* node, int /*depth*/) -> Node* {
    for (const auto& [mirror, test] : mirrored) {
      if (IsA(node, OpExpr) && pg::call(equal, node, mirror)) return pg::copy(test);
    }
    return nullptr;
  });
}

// Moves each NOT down to the tests, as the planner does. Unknown stays unknown, and the tests keep their
// order.
Node* withNegationsPushed(const Node* condition) {
  pg::checkStackDepth();
  if (!IsA(condition, BoolExpr)) return pg::as<Node>(condition);
  const auto* logic = pg::as<BoolExpr>(condition);
  List* parts = NIL;
  for (const Node* part : pg::each<Node>(logic->args)) pg::append(parts, withNegationsPushed(part));
  if (logic->boolop != NOT_EXPR) return pg::as<Node>(pg::call(makeBoolExpr, logic->boolop, parts, -1));
  Node* opposite = pg::call(negate_clause, pg::as<Node>(linitial(parts)));
  pg::call(fix_opfuncids, opposite);
  return opposite;
}

// The conjuncts, with those that every branch of an OR repeats among them.
algebra::Exprs factored(algebra::Expr condition) {
  algebra::Exprs conjuncts;
  for (const Node* conjunct : conjunctsOf(withNegationsPushed(nodeOf(condition)))) {
    if (is_orclause(conjunct)) {
      conjunct = pg::as<Node>(
          pg::call(canonicalize_qual, pg::as<Expr>(withFirstBranchsOperandOrder(conjunct)), false));
    }
    for (const Node* part : conjunctsOf(conjunct)) conjuncts.push_back({part});
  }
  return conjuncts;
}

}  // namespace

std::vector<const Node*> conjunctsOf(const Node* condition) { return pg::armsOf(condition, AND_EXPR); }

// A test that is set apart moves below the operator of a subquery or of the time, which may be what guards
// it. So beside those, only equalities that cannot fail are.
algebra::Exprs conditionsFor(const Node* written, algebra::Expr translated, const Expressions& expressions) {
  if (!needsOperators(written)) return factored(translated);
  algebra::Exprs conditions;
  List* together = NIL;
  for (const algebra::Expr part : factored(translated)) {
    const auto sides = expressions.asEquality(part);
    if (sides && !expressions.mayFail(sides->left) && !expressions.mayFail(sides->right)) {
      conditions.push_back(part);
    } else {
      pg::append(together, part.handle);
    }
  }
  if (together != NIL) conditions.push_back({pg::call(make_ands_explicit, together)});
  return conditions;
}

bool needsOperators(const Node* expression) {
  return readsRelations(expression) || readsClockParameter(expression);
}

algebra::Expr Translator::expression(const Node* tree, Scope& scope, PlanPtr& plan) {
  return {withStepsAsColumns(translateTree(tree, scope, plan), plan)};
}

Node* Translator::translateTree(const Node* tree, Scope& scope, PlanPtr& plan) {
  return pg::rewrite(tree, [&](Node* node, int depth) { return translateNode(node, depth, scope, plan); });
}

Node* Translator::translateChildren(const Node* parent, Scope& scope, PlanPtr& plan) {
  return pg::rewrite(parent, [&](Node* node, int depth) {
    return node == parent ? nullptr : translateNode(node, depth, scope, plan);
  });
}

// Null unless the node names a column, or a value that grouping has made one.
Node* Translator::translateColumn(Node* node, int depth, Scope& scope, PlanPtr& plan) {
  const auto level = static_cast<Index>(depth);
  if (IsA(node, Var)) {
    const auto* var = pg::as<Var>(node);
    if (var->varlevelsup < level) return nullptr;
    return shifted(variable(var, scope.up(var->varlevelsup - level), plan).handle, depth);
  }
  if (const auto owner = groupLevelOf(node); owner && *owner >= level) {
    const Value* value =
        findComputed(scope.up(*owner - level), *owner == 0 ? node : shifted(node, -static_cast<int>(*owner)));
    if (value != nullptr) return shifted(value->handle, depth);
    if (*owner > 0) throw NoOperator("an aggregate that belongs to an outer query");
  }
  const Value* value = depth == 0 ? findComputed(scope, node) : nullptr;
  return value != nullptr ? nodeOf(*value) : nullptr;
}

Node* Translator::translateNode(Node* node, int depth, Scope& scope, PlanPtr& plan) {
  if (Node* column = translateColumn(node, depth, scope, plan)) return column;
  if (depth > 0) return nullptr;
  // A list of rows after IN is a chain of ORs. To ask each of those what it needs would take quadratic time.
  if (IsA(node, BoolExpr) && !needsOperators(node)) {
    return pg::rewrite(node,
                       [&](Node* part, int below) { return translateColumn(part, below, scope, plan); });
  }
  if (IsA(node, SubLink) && needsJoin(pg::as<SubLink>(node)))
    return nodeOf(subquery(pg::as<SubLink>(node), scope, plan));
  const bool guards = purpose_ == Purpose::Maintenance && scope.computed.empty();
  if (const Node* guarded = guards ? withGuards(node) : nullptr)
    return translateChildren(guarded, scope, plan);
  return comparisonWithTime(node, scope, plan);
}

algebra::Expr Translator::variable(const Var* var, Scope& scope, PlanPtr& plan) {
  if (const Value* value = findComputed(scope, pg::as<Node>(var))) return *value;
  if (const auto found = scope.variables.find({var->varno, var->varattno}); found != scope.variables.end()) {
    return found->second;
  }
  const RangeTblEntry* entry = rt_fetch(var->varno, scope.query->rtable);
  if (entry->rtekind != RTE_JOIN || var->varattno <= 0) throw NoOperator("a system column");
  return expression(pg::as<Node>(list_nth(entry->joinaliasvars, var->varattno - 1)), scope, plan);
}

// Plain conditions go first, so that they reach the joins below and thin out what subqueries see.
algebra::PlanPtr Translator::where(PlanPtr plan, const Node* condition, Scope& scope) {
  Values plain;
  std::vector<const Node*> others;
  for (const Node* conjunct : conjunctsOf(condition)) {
    if (needsOperators(conjunct)) {
      others.push_back(conjunct);
    } else {
      plain = algebra::concat(std::move(plain),
                              conditionsFor(conjunct, expression(conjunct, scope, plan), expressions_));
    }
  }
  plan = algebra::filter(plan, plain);
  for (const Node* conjunct : others) {
    if (findComputed(scope, conjunct) == nullptr && joinAsCondition(conjunct, scope, plan)) continue;
    const Value value = expression(conjunct, scope, plan);
    plan = algebra::filter(plan, conditionsFor(conjunct, value, expressions_));
  }
  return plan;
}

}  // namespace kept::query

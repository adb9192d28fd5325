#include "query/translate/guards.hpp"

#include "query/expand.hpp"
#include "query/make.hpp"
#include "query/time/clock.hpp"
#include "query/translate/translator.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

// A column that is only compared stays as it is, so that an index can still find the outer row.
bool mayFail(const Node* node) {
  if (IsA(node, FuncExpr)) return pg::as<FuncExpr>(node)->funcformat != COERCE_IMPLICIT_CAST;
  return IsA(node, CoerceViaIO) || (IsA(node, OpExpr) && typeOf(node) != BOOLOID);
}

class Guard {
 public:
  [[nodiscard]] Guard with(const Node* condition, BoolTestType outcome) const {
    const bool movable = !pg::contains(condition, [](Node* node, int /*depth*/) {
      return IsA(node, SubLink) || IsA(node, Param) || IsA(node, CaseTestExpr) || IsA(node, Aggref) ||
             IsA(node, WindowFunc);
    });
    if (!movable) return *this;

    Guard narrower{*this};
    narrower.tests_.push_back(makeBooleanTest(condition, outcome));
    return narrower;
  }

  [[nodiscard]] Expr* over(const void* branch) const {
    if (tests_.empty()) return pg::as<Expr>(branch);
    return pg::as<Expr>(pg::rewrite(branch, [&](Node* node, int depth) {
      const auto fails_on_a_row = [](Node* part, int /*depth*/) {
        return mayFail(part) && pg::call(contain_var_clause, part);
      };
      const bool is_timed = depth == 0 && isCondition(node) && readsClockParameter(node) &&
                            !readsRelations(node) && pg::contains(node, fails_on_a_row);
      return is_timed || (depth > 0 && mayFail(node)) ? withNulls(node, depth) : nullptr;
    }));
  }

 private:
  // CASE nests the tests, since each may be what makes the next one safe.
  Node* withNulls(const Node* computation, int depth) const {
    return pg::rewrite(computation, [&](Node* node, int inner_depth) -> Node* {
      if (IsA(node, Aggref)) return node;  // the columns that it reads decide which query it belongs to
      if (!IsA(node, Var) || std::cmp_less(pg::as<Var>(node)->varlevelsup, depth + inner_depth))
        return nullptr;
      for (auto test = tests_.rbegin(); test != tests_.rend(); ++test)
        node = makeCase(shifted(*test, depth + inner_depth), node);
      return node;
    });
  }

  std::vector<Node*> tests_;
};

}  // namespace

Node* withGuards(const Node* node) {
  const bool is_case = IsA(node, CaseExpr) && pg::as<CaseExpr>(node)->arg == nullptr;
  if ((!is_case && !is_orclause(node)) || !needsOperators(node)) return nullptr;
  Node* copy = pg::copy(node);
  Guard reached;
  if (!is_case) {
    List* alternatives = NIL;
    for (const auto* alternative : pg::each<Node>(pg::as<BoolExpr>(node)->args)) {
      pg::append(alternatives, reached.over(alternative));
      reached = reached.with(alternative, IS_NOT_TRUE);
    }
    pg::as<BoolExpr>(copy)->args = alternatives;
    return copy;
  }
  for (auto* when : pg::each<CaseWhen>(pg::as<CaseExpr>(copy)->args)) {
    when->expr = reached.over(when->expr);
    when->result = reached.with(pg::as<Node>(when->expr), IS_TRUE).over(when->result);
    reached = reached.with(pg::as<Node>(when->expr), IS_NOT_TRUE);
  }
  pg::as<CaseExpr>(copy)->defresult = reached.over(pg::as<CaseExpr>(copy)->defresult);
  return copy;
}

}  // namespace kept::query

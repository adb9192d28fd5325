// Finds the tests within an expression, so that a join can make them in its place.
#include <algorithm>
#include <string_view>

#include "algebra/build.hpp"
#include "pg/values/builtins.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/search/sums.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

bool isTest(const Node* node) {
  if (IsA(node, OpExpr) || IsA(node, FuncExpr) || IsA(node, Var)) return typeOf(node) == BOOLOID;
  return IsA(node, NullTest) || IsA(node, DistinctExpr) || IsA(node, ScalarArrayOpExpr) ||
         IsA(node, RowCompareExpr);
}

bool isNeverZero(const Node* divisor) {
  if (!IsA(divisor, NullIfExpr)) return !pg::call(contain_var_clause, pg::as<Node>(divisor));
  const Const* excluded = constantIn(lsecond(pg::as<NullIfExpr>(divisor)->args));
  return excluded != nullptr && positionOf(excluded->constvalue, excluded->consttype) == 0;
}

Const* makeZero(Oid type) {
  return pg::as<Const>(
      pg::call(evaluate_expr, pg::as<Expr>(makeCast(makeIntegerConstant(0), type)), type, -1, InvalidOid));
}

bool isSafeOperator(const OpExpr* op) {
  if (!pg::isBuiltIn(op->opno)) return false;
  const std::string_view name = pg::call(get_opname, op->opno);
  if (name == "/" || name == "%") return isNeverZero(pg::as<Node>(llast(op->args)));
  return name == "+" || name == "-" || name == "*";
}

// A cast that need not have been written, such as from an integer to numeric.
bool isWidening(const FuncExpr* call) {
  if (call->funcformat != COERCE_EXPLICIT_CAST || list_length(call->args) != 1) return false;
  const Oid from = typeOf(pg::as<Node>(linitial(call->args)));
  return pg::call(can_coerce_type, 1, &from, &call->funcresulttype, COERCION_IMPLICIT);
}

bool isSafeFunction(const FuncExpr* call) {
  constexpr std::string_view kNames[] = {"abs", "ceil", "date_trunc", "floor", "length", "round"};
  return pg::isBuiltIn(call->funcid) &&
         (call->funcformat == COERCE_IMPLICIT_CAST || isWidening(call) ||
          std::ranges::count(kNames, pg::call(get_func_name, call->funcid)) > 0);
}

}  // namespace

algebra::Expr Expressions::replaceTests(algebra::Expr expr,
                                        FunctionRef<algebra::Expr(algebra::Expr)> replace) {
  const auto is_placeholder = [](Node* node, int /*depth*/) { return IsA(node, CaseTestExpr); };
  return {pg::rewrite(expr.handle, [&](Node* node, int depth) -> Node* {
    if (depth > 0 || !isTest(node) || pg::contains(node, is_placeholder)) return nullptr;

    const auto denied = deniedEquality({node});
    const algebra::Expr replacement = replace(denied.value_or(algebra::Expr{node}));
    return !replacement ? pg::copy(node) : nodeOf(denied ? negate(replacement) : replacement);
  })};
}

algebra::Expr Expressions::replaceOperands(algebra::Expr expr, const algebra::ColumnSet& columns,
                                           FunctionRef<algebra::Expr(algebra::Expr)> replace) {
  return {pg::rewrite(expr.handle, [&](Node* node, int /*depth*/) -> Node* {
    if (IsA(node, List)) return nullptr;
    const algebra::ColumnSet read = columnsOf({node});
    if (!read.empty() && algebra::within(read, columns) && !IsA(node, NamedArgExpr))
      return nodeOf(replace({node}));
    return algebra::intersects(read, columns) && (IsA(node, OpExpr) || IsA(node, FuncExpr)) ? nullptr : node;
  })};
}

algebra::Exprs Expressions::armsOf(algebra::Expr condition) const {
  if (!is_orclause(condition.handle)) return {condition};
  algebra::Exprs arms;
  for (const auto* arm : pg::each<Node>(pg::as<BoolExpr>(condition.handle)->args))
    std::ranges::copy(armsOf({arm}), std::back_inserter(arms));
  return arms;
}

std::optional<algebra::Expr> Expressions::deniedEquality(algebra::Expr condition) {
  if (!asComparison(condition) ||
      std::string_view(pg::call(get_opname, pg::as<OpExpr>(condition.handle)->opno)) != "<>")
    return std::nullopt;
  Node* equality = pg::call(negate_clause, nodeOf(condition));
  if (!IsA(equality, OpExpr)) return std::nullopt;
  pg::call(set_opfuncid, pg::as<OpExpr>(equality));
  return algebra::Expr{equality};
}

algebra::Expr Expressions::asDivisor(algebra::Expr expr, ColumnId column, algebra::Expr value) {
  const auto divides = [&](Node* node, int /*depth*/) {
    return arithmeticOf(node) == '/' && asColumn({llast(pg::as<OpExpr>(node)->args)}) == column;
  };
  if (isNeverZero(nodeOf(value)) || !pg::contains(expr.handle, divides)) return value;
  const Oid type = baseTypeOf(value.handle);
  Node* result = makeTest("=", makeCast(value.handle, type), makeZero(type));
  result->type = T_NullIfExpr;
  pg::as<NullIfExpr>(result)->opresulttype = type;
  return {result};
}

bool Expressions::mayFail(algebra::Expr value) const {
  return pg::contains(value.handle, [](Node* node, int /*depth*/) {
    if (IsA(node, OpExpr)) return !isSafeOperator(pg::as<OpExpr>(node));
    if (IsA(node, NullIfExpr)) return !pg::isBuiltIn(pg::as<NullIfExpr>(node)->opno);
    if (IsA(node, FuncExpr)) return !isSafeFunction(pg::as<FuncExpr>(node));
    return !IsA(node, Var) && !IsA(node, Const) && !IsA(node, List) && !IsA(node, RelabelType) &&
           !IsA(node, CoalesceExpr) && !IsA(node, MinMaxExpr);
  });
}

}  // namespace kept::query

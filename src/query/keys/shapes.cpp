// PostgreSQL's expression nodes as key inference sees them. A strict function may still return null,
// as `->` does, so those that cannot are named here.
#include <set>
#include <string_view>

#include "catalog/columns.hpp"
#include "pg/values/builtins.hpp"
#include "query/keys/facts.hpp"
#include "query/keys/types.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

using algebra::Exprs;
using keys::Shape;
using ShapeKind = Shape::Kind;
using Names = std::set<std::string_view>;

Exprs expressionsOf(const List* nodes) {
  return catalog::mapped(pg::each<Node>(nodes), [](const Node* node) { return algebra::Expr{node}; });
}

// Numbers, strings, times and booleans: not ranges, JSON or geometry, whose functions share names.
bool areScalars(const List* arguments) {
  for (const Node* argument : pg::each<Node>(arguments)) {
    char category = 0;
    bool preferred = false;
    pg::call(get_type_category_preferred, pg::call(exprType, argument), &category, &preferred);
    if (std::string_view("BDENSTX").find(category) == std::string_view::npos) return false;
  }
  return true;
}

bool functionIsTotal(const FuncExpr* call) {
  static const Names total{"abs",    "btrim",           "ceil",      "ceiling",  "char_length", "date_trunc",
                           "floor",  "gen_random_uuid", "initcap",   "left",     "length",      "lower",
                           "lpad",   "ltrim",           "make_date", "md5",      "mod",         "now",
                           "random", "replace",         "right",     "round",    "rpad",        "rtrim",
                           "sign",   "split_part",      "substr",    "timezone", "trunc",       "upper"};
  return pg::isBuiltIn(call->funcid) && total.contains(pg::call(get_func_name, call->funcid)) &&
         areScalars(call->args);
}

bool operatorIsTotal(const OpExpr* call) {
  static const Names total{"+", "-",  "*", "/",  "%",  "||",  "=",   "<>",
                           "<", "<=", ">", ">=", "~~", "!~~", "~~*", "~"};
  return pg::isBuiltIn(call->opno) && total.contains(pg::call(get_opname, call->opno)) &&
         areScalars(call->args);
}

// Constants become part of the operation, so that the same call is recognized anywhere.
Shape callOf(std::string operation, const List* arguments, bool strict, bool total) {
  Shape shape{.operation = std::move(operation)};
  for (Node* argument : pg::each<Node>(arguments)) {
    if (!IsA(argument, Const)) {
      shape.arguments.push_back({argument});
      shape.operation += ",?";
      continue;
    }
    Const* constant = pg::copy(pg::as<Const>(argument));
    constant->location = -1;
    shape.operation += std::string(",") + pg::call(nodeToString, constant);
    total = total && !constant->constisnull;
  }
  if (strict) shape.strict = shape.arguments.size();
  if (total) shape.not_null_given = shape.arguments.size();
  return shape;
}

std::string operationOf(const Node* node, Oid function) {
  return std::to_string(nodeTag(node)) + " " + std::to_string(function) + " " +
         std::to_string(pg::call(exprType, node)) + " " + std::to_string(pg::call(exprCollation, node)) +
         " " + std::to_string(pg::call(exprInputCollation, node));
}

bool isEquality(const OpExpr* call) {
  if (list_length(call->args) != 2) return false;
  const auto compares = [&](const void* side) {
    return Comparison::of(pg::as<Node>(side)).isEquality(call->opno, call->inputcollid);
  };
  return compares(linitial(call->args)) && compares(lsecond(call->args));
}

bool isAtMostOne(const OpExpr* call, Oid function) {
  if (function != F_INT84LE && function != F_INT84LT) return false;
  const auto* bound = pg::as<Const>(lsecond(call->args));
  return IsA(bound, Const) && !bound->constisnull && !IsA(linitial(call->args), Const) &&
         DatumGetInt32(bound->constvalue) <= (function == F_INT84LE ? 1 : 2);
}

Shape operatorShape(const OpExpr* call) {
  const Oid function = pg::call(get_opcode, call->opno);
  const bool strict = pg::call(func_strict, function);
  if (strict && isEquality(call)) {
    const auto total = pg::isBuiltIn(function) ? std::optional<std::size_t>(2) : std::nullopt;
    return {.kind = ShapeKind::Equal,
            .arguments = expressionsOf(call->args),
            .strict = 2,
            .not_null_given = total};
  }
  Shape shape = callOf(operationOf(pg::as<Node>(call), function), call->args, strict, operatorIsTotal(call));
  if (isAtMostOne(call, function)) shape.kind = ShapeKind::AtMostOne;
  return shape;
}

Shape booleanShape(const BoolExpr* logic) {
  Shape shape;
  if (logic->boolop != NOT_EXPR) {
    // A list of rows after IN is a chain of ORs, each of which would be searched whole for its columns.
    for (const Node* arm : pg::armsOf(pg::as<Node>(logic), logic->boolop)) shape.arguments.push_back({arm});
    shape.not_null_given = shape.arguments.size();
    shape.kind = logic->boolop == AND_EXPR ? ShapeKind::And : ShapeKind::Or;
    return shape;
  }
  const auto* negated = pg::as<OpExpr>(linitial(logic->args));
  if (IsA(negated, DistinctExpr) && isEquality(negated)) {
    return {.kind = ShapeKind::NotDistinct, .arguments = expressionsOf(negated->args), .not_null_given = 0};
  }
  shape.arguments = {{negated}};
  shape.not_null_given = 1;
  shape.strict = 1;
  shape.injective = true;
  return shape;
}

// NOT (x IS NULL) as x IS NOT NULL, NOT (x OR y) as NOT x AND NOT y, and their like.
Node* withNegationInside(Node* node) {
  Node* negated = is_notclause(node) ? pg::as<Node>(get_notclausearg(node)) : nullptr;
  const bool has_opposite =
      negated != nullptr && (IsA(negated, NullTest) || IsA(negated, BooleanTest) || IsA(negated, BoolExpr));
  Node* opposite = has_opposite ? pg::call(negate_clause, negated) : node;
  return IsA(opposite, Var) ? node : opposite;  // a bare column has no shape
}

Shape nullTestShape(const NullTest* test) {
  Shape shape{.arguments = {{test->arg}}, .not_null_given = 0};
  // A row of nulls passes IS NULL as a null does, though the two do not agree.
  if (test->nulltesttype == IS_NULL && !test->argisrow) shape.kind = ShapeKind::IsNull;
  if (test->nulltesttype == IS_NOT_NULL) shape.kind = ShapeKind::IsNotNull;
  return shape;
}

Shape booleanTestShape(const BooleanTest* test) {
  Shape shape{.arguments = {{test->arg}}, .not_null_given = 0};
  if (test->booltesttype == IS_TRUE) shape.kind = ShapeKind::And;  // of one condition
  if (test->booltesttype == IS_FALSE) shape.kind = ShapeKind::IsNotNull;
  return shape;
}

Shape coalesceShape(const Node* node, const List* arguments) {
  Shape shape{.kind = ShapeKind::Coalesce, .arguments = expressionsOf(arguments)};
  const Comparison result = Comparison::of(node);
  const auto alike = [&](algebra::Expr argument) { return Comparison::of(nodeOf(argument)).sameAs(result); };
  if (IsA(node, CoalesceExpr) && std::ranges::all_of(shape.arguments, alike)) {
    shape.operation = keys::kCoalesce;
    shape.congruent = true;
  }
  return shape;
}

Shape castShape(const Node* node, const Cast& cast) {
  const Oid function = IsA(node, FuncExpr) ? pg::as<FuncExpr>(node)->funcid : InvalidOid;
  List* arguments = OidIsValid(function) ? pg::as<FuncExpr>(node)->args : pg::listOf(cast.argument);
  Shape shape = callOf(operationOf(node, function), arguments, true, cast.total);
  if (IsA(node, ArrayCoerceExpr)) shape.operation.clear();
  shape.injective = cast.injective;
  shape.congruent = cast.congruent;
  return shape;
}

std::optional<Shape> asLiteral(const Node* node) {
  bool total = true;
  for (auto cast = asCast(node); cast && cast->foldable; cast = asCast(node)) {
    total = total && cast->total;
    node = cast->argument;
  }
  if (!IsA(node, Const)) return std::nullopt;
  Shape shape{.kind = ShapeKind::Literal};
  if (total && !pg::as<Const>(node)->constisnull) shape.not_null_given = 0;
  return shape;
}

bool isNeverNull(const Node* node) {
  if (IsA(node, SubLink)) {
    const SubLinkType kind = pg::as<SubLink>(node)->subLinkType;
    return kind == EXISTS_SUBLINK || kind == ARRAY_SUBLINK;
  }
  if (IsA(node, SQLValueFunction)) return pg::as<SQLValueFunction>(node)->op != SVFOP_CURRENT_SCHEMA;
  return IsA(node, RowExpr) || (IsA(node, ArrayExpr) && !pg::as<ArrayExpr>(node)->multidims);
}

// Any other node is some function of the columns that it reads.
Shape otherShape(Node* node, Expressions& expressions) {
  Shape shape;
  if (IsA(node, CaseExpr)) {
    const auto* choice = pg::as<CaseExpr>(node);
    for (const auto* when : pg::each<CaseWhen>(choice->args)) shape.arguments.push_back({when->result});
    if (choice->defresult != nullptr) {
      shape.arguments.push_back({choice->defresult});
      shape.not_null_given = shape.arguments.size();
    }
  } else if (const auto* any = pg::as<ScalarArrayOpExpr>(node); IsA(node, ScalarArrayOpExpr)) {
    // Over an empty array the result is not null even for a null.
    const auto* list = pg::as<ArrayExpr>(lsecond(any->args));
    const bool filled = IsA(list, ArrayExpr) && !list->multidims && list->elements != NIL;
    if (filled && pg::call(op_strict, any->opno)) shape = {.arguments = {{linitial(any->args)}}, .strict = 1};
  } else if (isNeverNull(node)) {
    shape.not_null_given = 0;
  }
  for (const ColumnId column : expressions.columnsOf({node}))
    shape.arguments.push_back(expressions.reference(column));
  return shape;
}

keys::CallFacts aggregateFacts(const Aggref* call, Expressions& expressions) {
  static const Names given_any_row{"array_agg", "json_agg", "jsonb_agg", "json_object_agg",
                                   "jsonb_object_agg"};
  static const Names given_a_value{"avg",   "bit_and", "bit_or", "bool_and",   "bool_or",
                                   "every", "max",     "min",    "string_agg", "sum"};
  const char* name = pg::call(get_func_name, call->aggfnoid);
  if (call->aggfnoid == F_COUNT_ || call->aggfnoid == F_COUNT_ANY) return {.never_null = true};
  if (call->aggfilter != nullptr || call->args == NIL) return {};
  const algebra::Expr argument{pg::as<TargetEntry>(linitial(call->args))->expr};
  if (pg::isBuiltIn(call->aggfnoid)) {
    if (given_any_row.contains(name)) return {.not_null_given = Exprs{}};
    if (given_a_value.contains(name)) return {.not_null_given = Exprs{argument}};
  } else if (name != nullptr && std::strcmp(name, "any_of") == 0 &&
             pg::as<Aggref>(expressions.anyOf(argument).handle)->aggfnoid == call->aggfnoid) {
    return {.kind = keys::CallFacts::Kind::AnyOf, .not_null_given = Exprs{argument}};
  }
  return {};
}

}  // namespace

Shape CatalogFacts::shape(algebra::Expr expr) {
  pg::checkStackDepth();
  Node* node = withNegationInside(nodeOf(expr));
  if (auto literal = asLiteral(node)) return *std::move(literal);
  if (const auto cast = asCast(node)) return castShape(node, *cast);
  switch (nodeTag(node)) {
    case T_FuncExpr: {
      const auto* call = pg::as<FuncExpr>(node);
      return callOf(operationOf(node, call->funcid), call->args, pg::call(func_strict, call->funcid),
                    functionIsTotal(call));
    }
    case T_OpExpr:
      return operatorShape(pg::as<OpExpr>(node));
    case T_BoolExpr:
      return booleanShape(pg::as<BoolExpr>(node));
    case T_NullTest:
      return nullTestShape(pg::as<NullTest>(node));
    case T_BooleanTest:
      return booleanTestShape(pg::as<BooleanTest>(node));
    case T_CoalesceExpr:
      return coalesceShape(node, pg::as<CoalesceExpr>(node)->args);
    case T_MinMaxExpr:
      return coalesceShape(node, pg::as<MinMaxExpr>(node)->args);
    default:
      return otherShape(node, expressions_);
  }
}

keys::CallFacts CatalogFacts::call(algebra::Expr call) {
  const Node* node = nodeOf(call);
  if (IsA(node, Aggref)) return aggregateFacts(pg::as<Aggref>(node), expressions_);
  switch (IsA(node, WindowFunc) ? pg::as<WindowFunc>(node)->winfnoid : InvalidOid) {
    case F_ROW_NUMBER:
      return {.kind = keys::CallFacts::Kind::RowNumber, .never_null = true};
    case F_RANK_:
    case F_DENSE_RANK_:
    case F_PERCENT_RANK_:
    case F_CUME_DIST_:
    case F_COUNT_:
    case F_COUNT_ANY:
      return {.never_null = true};
    default:
      return {};
  }
}

}  // namespace kept::query

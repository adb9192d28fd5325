#include "query/expressions.hpp"

#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/nbtree.h"
#include "optimizer/clauses.h"
#include "parser/parse_coerce.h"
}

namespace kept::query {
namespace {

using algebra::Arithmetic;
using Handle = algebra::Expr;

std::optional<ColumnId> columnAt(const Node* node, int depth) {
  if (!IsA(node, Var) || pg::as<Var>(node)->varlevelsup != static_cast<Index>(depth)) return std::nullopt;
  return pg::as<Var>(node)->varno;
}

Node* relabeledAs(Node* value, Oid type) {
  if (IsPolymorphicType(type) || type == RECORDOID || query::typeOf(value) == type) return value;
  return pg::guard([&] {
    return pg::as<Node>(
        makeRelabelType(pg::as<Expr>(value), type, -1, exprCollation(value), COERCE_IMPLICIT_CAST));
  });
}

// What the operator is in the default btree family of the side's type, or 0.
int strategyFor(const OpExpr* op, const Node* side) {
  const Oid type = query::typeOf(side);
  if (pg::call(get_typtype, type) == TYPTYPE_PSEUDO) return 0;
  const TypeCacheEntry* entry =
      pg::call(lookup_type_cache, type, TYPECACHE_BTREE_OPFAMILY | TYPECACHE_LT_OPR);
  return OidIsValid(entry->lt_opr) ? pg::call(get_op_opfamily_strategy, op->opno, entry->btree_opf) : 0;
}

bool groupsAsItCompares(const OpExpr* op, const Node* side) {
  if (strategyFor(op, side) != BTEqualStrategyNumber) return false;
  const Oid collation = pg::call(exprCollation, side);
  if (collation == op->inputcollid) return true;
  return OidIsValid(collation) && OidIsValid(op->inputcollid) &&
         pg::call(get_collation_isdeterministic, collation) &&
         pg::call(get_collation_isdeterministic, op->inputcollid);
}

}  // namespace

Node* replaceColumns(const void* expression, FunctionRef<Node*(ColumnId)> replace) {
  Node* result = pg::rewrite(expression, [&](Node* node, int depth) -> Node* {
    const auto column = columnAt(node, depth);
    Node* replacement = column ? replace(*column) : nullptr;
    return replacement != nullptr ? shifted(replacement, depth) : nullptr;
  });
  // A replacement may have carried a subquery into a query that had none.
  pg::walk(result, [](Node* node, int /*depth*/) {
    if (IsA(node, Query)) pg::as<Query>(node)->hasSubLinks = true;
    return true;
  });
  return result;
}

ColumnId Expressions::addColumn(ColumnType type) {
  columns_.push_back(std::move(type));
  return static_cast<ColumnId>(columns_.size());
}

ColumnId Expressions::newColumn(Handle like) {
  const Node* node = nodeOf(like);
  // For kept.explain, a groupValue goes by its key's name.
  const List* elements = IsA(node, ArrayExpr) ? pg::as<ArrayExpr>(node)->elements : NIL;
  const auto column =
      asColumn(list_length(elements) == 1 ? Handle{withoutRelabels(linitial(elements))} : like);
  return addColumn({query::typeOf(node), pg::call(exprTypmod, node), pg::call(exprCollation, node),
                    column ? typeOf(*column).name : ""});
}

algebra::Columns Expressions::referencesIn(Handle expr) const {
  algebra::Columns columns;
  pg::walk(expr.handle, [&](Node* node, int depth) {
    if (const auto column = columnAt(node, depth)) columns.push_back(*column);
    return true;
  });
  return columns;
}

std::optional<ColumnId> Expressions::asColumn(Handle expr) const { return columnAt(nodeOf(expr), 0); }

bool Expressions::same(Handle left, Handle right) const { return pg::call(equal, left.handle, right.handle); }

Handle Expressions::substitute(Handle expr, const algebra::Substitution& replacements) {
  if (replacements.empty()) return expr;
  return {replaceColumns(expr.handle, [&](ColumnId column) {
    const auto found = replacements.find(column);
    return found != replacements.end() ? nodeOf(found->second) : nullptr;
  })};
}

Handle Expressions::reference(ColumnId column) {
  const ColumnType& type = typeOf(column);
  return {pg::call(makeVar, column, 1, type.type, type.modifier, type.collation, 0)};
}

Handle Expressions::nullLike(ColumnId column) {
  const ColumnType& type = typeOf(column);
  return {pg::call(makeNullConst, type.type, type.modifier, type.collation)};
}

Handle Expressions::boolean(bool value) { return {pg::call(makeBoolConst, value, false)}; }

Handle Expressions::integer(std::int64_t value) {
  return {pg::call(makeConst, INT8OID, -1, InvalidOid, 8, Int64GetDatum(value), false, true)};
}

Handle Expressions::compute(Arithmetic op, Handle left, Handle right) {
  const auto call = [&](Oid function, Oid result) {
    return Handle{makeCall(function, result, pg::listOf(left.handle, right.handle))};
  };
  switch (op) {
    case Arithmetic::Subtract:
      return call(F_INT8MI, INT8OID);
    case Arithmetic::Multiply:
      return call(F_INT8MUL, INT8OID);
    case Arithmetic::Divide:
      return call(F_INT8DIV, INT8OID);
    case Arithmetic::Least:
      return call(F_INT8SMALLER, INT8OID);
    case Arithmetic::Greater:
      return call(F_INT8GT, BOOLOID);
    case Arithmetic::Equal:
      break;
  }
  return call(F_INT8EQ, BOOLOID);
}

Handle Expressions::negate(Handle condition) {
  return {pg::call(make_notclause, pg::as<Expr>(condition.handle))};
}

Handle Expressions::isNull(Handle value) { return {makeNullTest(nodeOf(value), true)}; }

Handle Expressions::choose(Handle condition, Handle then, Handle otherwise) {
  return {makeCase(condition.handle, then.handle, otherwise.handle)};
}

Handle Expressions::equalAs(const algebra::Key& key, ColumnId other) {
  Oid left = InvalidOid;
  Oid right = InvalidOid;
  pg::call(op_input_types, key.equality, &left, &right);
  return {makeTestBy(key.equality, typeOf(key.column).collation,
                     relabeledAs(nodeOf(reference(key.column)), left),
                     relabeledAs(nodeOf(reference(other)), right))};
}

Handle Expressions::series(Handle count) {
  return {makeFunctionList(
      makeCall(F_GENERATE_SERIES_INT8_INT8, INT8OID, pg::listOf(integer(1).handle, count.handle)))};
}

Handle Expressions::image(const algebra::Columns& columns) {
  List* arguments = NIL;
  for (const ColumnId column : columns) pg::append(arguments, reference(column).handle);
  return {makeCall(pg::extensionFunction("row_image"), BYTEAOID, arguments)};
}

algebra::Key Expressions::imageKey(ColumnId image) { return groupingKey(image); }

// Arrays take nulls for equal, and unlike IS NOT DISTINCT FROM their equality can be hashed.
std::optional<Handle> Expressions::groupValue(const algebra::Key& key) {
  const Oid type = pg::call(getBaseType, typeOf(key.column).type);
  const algebra::Key usual = groupingKey(key.column);
  auto* array = KEPT_NODE(ArrayExpr);
  array->array_typeid = pg::call(get_array_type, type);
  if (!OidIsValid(array->array_typeid) || holdsRows(type) || key.equality != usual.equality ||
      !usual.hashable || !OidIsValid(usual.order))
    return std::nullopt;
  array->array_collid = typeOf(key.column).collation;
  array->element_typeid = type;
  array->elements = pg::listOf(relabeledAs(nodeOf(reference(key.column)), type));
  array->location = -1;
  return Handle{array};
}

std::optional<algebra::Equality> Expressions::asEquality(Handle expr) const {
  if (!IsA(nodeOf(expr), OpExpr)) return std::nullopt;
  const auto* op = pg::as<OpExpr>(expr.handle);
  if (list_length(op->args) != 2 || !pg::call(op_strict, op->opno)) return std::nullopt;
  const auto* left = pg::as<Node>(linitial(op->args));
  const auto* right = pg::as<Node>(lsecond(op->args));
  if (!groupsAsItCompares(op, left) || !groupsAsItCompares(op, right)) return std::nullopt;
  return algebra::Equality{{left}, {right}, pg::call(op_volatile, op->opno) == PROVOLATILE_IMMUTABLE};
}

// Between times with and without a zone the operator is only stable, and breaks the order where clocks
// change.
std::optional<algebra::Inequality> Expressions::asInequality(Handle expr) const {
  const auto* op = pg::as<OpExpr>(expr.handle);
  if (!IsA(nodeOf(expr), OpExpr) || list_length(op->args) != 2 || !pg::call(op_strict, op->opno) ||
      pg::call(op_volatile, op->opno) != PROVOLATILE_IMMUTABLE)
    return std::nullopt;
  const int strategy = strategyFor(op, pg::as<Node>(linitial(op->args)));
  for (const Node* side : pg::each<Node>(op->args)) {
    if (strategyFor(op, side) != strategy || pg::call(exprCollation, side) != op->inputcollid)
      return std::nullopt;
  }
  if (strategy == 0 || strategy == BTEqualStrategyNumber) return std::nullopt;
  return algebra::Inequality{{{linitial(op->args)}, {lsecond(op->args)}},
                             strategy < BTEqualStrategyNumber,
                             strategy == BTLessStrategyNumber || strategy == BTGreaterStrategyNumber};
}

std::optional<algebra::Equality> Expressions::asComparison(Handle expr) const {
  if (!IsA(nodeOf(expr), OpExpr)) return std::nullopt;
  const auto* op = pg::as<OpExpr>(expr.handle);
  if (!pg::isBuiltIn(op->opno) || list_length(op->args) != 2) return std::nullopt;
  const std::string name = pg::call(get_opname, op->opno);
  if (name != "=" && name != "<>" && name != "<" && name != "<=" && name != ">" && name != ">=")
    return std::nullopt;
  if (!OidIsValid(pg::call(lookup_type_cache, query::typeOf(linitial(op->args)), TYPECACHE_LT_OPR)->lt_opr)) {
    return std::nullopt;
  }
  return algebra::Equality{{linitial(op->args)}, {lsecond(op->args)}};
}

namespace {

// PostgreSQL does not know that NULLIF is null if its first argument is.
Node* withoutNullIf(const void* expression) {
  return pg::rewrite(expression, [](Node* node, int /*depth*/) {
    return IsA(node, NullIfExpr) ? withoutNullIf(linitial(pg::as<NullIfExpr>(node)->args)) : nullptr;
  });
}

}  // namespace

bool Expressions::rejectsNulls(Handle condition, const algebra::ColumnSet& columns) const {
  const Bitmapset* strict = pg::call(find_nonnullable_rels, withoutNullIf(condition.handle));
  return std::ranges::any_of(columns, [&](ColumnId column) { return bms_is_member(column, strict); });
}

Handle Expressions::withOperands(Handle comparison, const algebra::Equality& operands) {
  OpExpr* op = pg::copy(pg::as<OpExpr>(comparison.handle));
  op->args = pg::listOf(operands.left.handle, operands.right.handle);
  return {op};
}

algebra::Key Expressions::groupingKey(ColumnId column) {
  const TypeCacheEntry* entry = pg::call(lookup_type_cache, typeOf(column).type,
                                         TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR | TYPECACHE_HASH_PROC);
  return {column, entry->eq_opr, entry->lt_opr, false, OidIsValid(entry->hash_proc)};
}

algebra::Key Expressions::reversed(const algebra::Key& key) {
  return {key.column, key.equality, pg::call(get_commutator, key.order), !key.nulls_first, key.hashable};
}

// A state holds values of row types packed.
bool Expressions::isIndexable(const algebra::Key& key, Handle value) const {
  const Oid type = query::typeOf(value.handle);
  if (holdsRows(type) || pg::call(get_typtype, type) == TYPTYPE_PSEUDO) return false;
  const TypeCacheEntry* entry = pg::call(lookup_type_cache, type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
  return OidIsValid(key.order) && (key.order == entry->lt_opr || key.order == entry->gt_opr) &&
         (!pg::call(type_is_collatable, type) || OidIsValid(pg::call(exprCollation, nodeOf(value))));
}

Handle Expressions::rowNumber(bool share_ties, bool dense) {
  return {makeRankingCall(dense ? F_DENSE_RANK_ : share_ties ? F_RANK_ : F_ROW_NUMBER)};
}

Handle Expressions::wholeFrame() { return {pg::listOf(makeFrame(FRAMEOPTION_DEFAULTS, 1))}; }

ColumnTypes Expressions::typesOf(const algebra::Columns& columns) const {
  ColumnTypes types;
  for (const ColumnId column : columns) types.push_back(typeOf(column));
  return types;
}

}  // namespace kept::query

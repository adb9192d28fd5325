#include "query/search/hashes.hpp"

#include "pg/names.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_collation.h"
}

namespace kept::query {
namespace {

Oid elementTypeOf(const void* array) { return pg::call(get_element_type, baseTypeOf(array)); }

Node* makeUnnest(const void* array) {
  Node* call =
      makeCall(F_UNNEST_ANYARRAY, elementTypeOf(array), pg::listOf(makeCast(array, baseTypeOf(array))));
  pg::as<FuncExpr>(call)->funcretset = true;
  return call;
}

}  // namespace

// Deterministic collations all hash alike.
algebra::Expr makeHash(Oid function, const void* value, Oid collation) {
  Node* call = makeCall(function, INT4OID, pg::listOf(withoutRelabels(value)));
  const bool plain = OidIsValid(collation) && pg::call(get_collation_isdeterministic, collation);
  pg::as<FuncExpr>(call)->inputcollid = plain ? C_COLLATION_OID : collation;
  return {call};
}

std::optional<algebra::Equality> positionsOfAny(const Node* test, Expressions& expressions) {
  const auto* any = pg::as<ScalarArrayOpExpr>(test);
  const Node* value = pg::as<Node>(linitial(any->args));
  const Node* array = pg::as<Node>(lsecond(any->args));
  RegProcedure of_value = InvalidOid;
  RegProcedure of_element = InvalidOid;
  if (!pg::call(op_strict, any->opno) || !pg::call(op_hashjoinable, any->opno, typeOf(value)) ||
      !pg::call(get_op_hash_functions, any->opno, &of_value, &of_element))
    return std::nullopt;

  // In FROM, the function would give an element of a row type as its fields.
  Query* elements = makeSelect();
  elements->hasTargetSRFs = elements->hasSubLinks = true;
  const Node* element = makeUnnest(shifted(array, 1));
  const algebra::Expr position = expressions.hashPosition({makeHash(of_element, element, any->inputcollid)});
  addOutput(elements, position.handle);
  pg::as<TargetEntry>(linitial(elements->targetList))->ressortgroupref = 1;
  elements->distinctClause =
      pg::listOf(makeSortClause(expressions.groupingKey(expressions.newColumn(position)), 1));
  return algebra::Equality{expressions.hashPosition({makeHash(of_value, value, any->inputcollid)}),
                           {makeSubLink(ARRAY_SUBLINK, elements)}};
}

algebra::Expr Expressions::groupHash(const algebra::Exprs& keys) {
  List* arguments = NIL;
  for (const algebra::Expr key : keys) pg::append(arguments, key.handle);
  return keys.empty() ? integer(0)
                      : algebra::Expr{makeCall(pg::extensionFunction("row_hash"), INT8OID, arguments)};
}

// One hash is its own position, which spares a call and half of the bytes.
algebra::Expr Expressions::hashPosition(const algebra::Exprs& keys) {
  if (keys.size() > 1) return groupHash(keys);
  return {keys.empty() ? makeIntegerConstant(0) : makeCoalesce(keys.front().handle, makeIntegerConstant(0))};
}

algebra::Expr Expressions::positionsIn(algebra::Expr list) {
  return {makeFunctionList(makeUnnest(list.handle))};
}

}  // namespace kept::query

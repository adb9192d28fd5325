#include "query/search/sort_values.hpp"

#include "pg/names.hpp"
#include "query/make.hpp"
#include "row/row_format.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_operator.h"
}

namespace kept::query {
namespace {

Node* makeArrayCall(const char* function, Oid type, Oid collation, List* arguments) {
  return pg::as<Node>(pg::call(makeFuncExpr, pg::extensionFunction(function), type, arguments, collation,
                               collation, COERCE_EXPLICIT_CALL));
}

Oid collationOf(const void* value) { return pg::call(exprCollation, pg::as<Node>(value)); }

}  // namespace

Datum arrayOf(Oid type, Datum* values, bool* nulls, int length) {
  const TypeCacheEntry* element = lookup_type_cache(type, 0);
  int first = 1;
  return PointerGetDatum(construct_md_array(values, nulls, 1, &length, &first, type, element->typlen,
                                            element->typbyval, element->typalign));
}

std::optional<SortValues> sortValuesOf(Oid op, Oid collation, const void* left, const void* right) {
  const Oid type = baseTypeOf(left);
  const Oid array = pg::call(get_array_type, type);
  if (type != baseTypeOf(right) || !OidIsValid(array) || holdsRows(type) ||
      pg::call(type_is_collatable, type) != OidIsValid(collation))
    return std::nullopt;
  const int strategy = pg::call(get_op_opfamily_strategy, op,
                                pg::call(lookup_type_cache, type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
  if (strategy == InvalidStrategy) return std::nullopt;
  const auto position = [&](const void* side) {
    Node* value = withoutRelabels(side);
    if (typeOf(value) != type) {
      value = pg::as<Node>(
          pg::call(makeRelabelType, pg::as<::Expr>(value), type, -1, collation, COERCE_IMPLICIT_CAST));
    }
    return makeArrayCall("sort_value", array, collation, pg::listOf(value));
  };
  return SortValues{position(left), position(right), strategy};
}

Node* makeBetweenValues(const void* comparison, const void* value, const void* bound,
                        const void* other_bound) {
  const Oid collation = pg::as<OpExpr>(comparison)->inputcollid;
  const TypeCacheEntry* type = pg::call(lookup_type_cache, baseTypeOf(value), TYPECACHE_BTREE_OPFAMILY);
  const Oid at_most = pg::call(get_opfamily_member, type->btree_opf, type->btree_opintype,
                               type->btree_opintype, BTLessEqualStrategyNumber);
  if (!sortValuesOf(at_most, collation, value, bound)) return nullptr;
  const auto extreme = [&](MinMaxOp which) {
    auto* either = KEPT_NODE(MinMaxExpr);
    either->minmaxtype = type->type_id;
    either->minmaxcollid = either->inputcollid = collation;
    either->op = which;
    either->args = pg::listOf(bound, other_bound);
    either->location = -1;
    return either;
  };
  return makeAnd(pg::listOf(makeTestBy(at_most, collation, extreme(IS_LEAST), value),
                            makeTestBy(at_most, collation, value, extreme(IS_GREATEST))));
}

Node* makeFarthestSortValue(const void* like, bool highest) {
  Datum value = 0;
  bool null = true;
  const Datum array =
      pg::call(arrayOf, pg::call(get_element_type, typeOf(like)), &value, &null, highest ? 1 : 0);
  return pg::as<Node>(pg::call(makeConst, typeOf(like), -1, collationOf(like), -1, array, false, false));
}

Node* makeSpan(const void* low, const void* high) {
  return makeArrayCall("span", typeOf(low), collationOf(low), pg::listOf(low, high));
}

Node* makeSpansMeet(const void* span, const void* other) {
  const Oid op = pg::guard([] {
    return GetSysCacheOid4(OPERNAMENSP, Anum_pg_operator_oid, CStringGetDatum("&&&"), ANYARRAYOID,
                           ANYARRAYOID, pg::extensionSchema());
  });
  return makeTestBy(op, collationOf(other), span, other);
}

}  // namespace kept::query

KEPT_FUNCTION(kept_sort_value) {
  return kept::pg::guard([&] {
    return kept::query::arrayOf(get_fn_expr_argtype(fcinfo->flinfo, 0), &fcinfo->args[0].value, nullptr, 1);
  });
}

// The farthest positions become nulls, which stand for no end.
KEPT_FUNCTION(kept_span) {
  return kept::pg::guard([&] {
    const TypeCacheEntry* type = lookup_type_cache(ARR_ELEMTYPE(PG_GETARG_ARRAYTYPE_P(0)), 0);
    Datum ends[2];
    bool nulls[2];
    int first = 1;
    for (int i = 0; i < 2; ++i) {
      ends[i] = array_get_element(PG_GETARG_DATUM(i), 1, &first, -1, type->typlen, type->typbyval,
                                  type->typalign, &nulls[i]);
    }
    return kept::query::arrayOf(type->type_id, ends, nulls, 2);
  });
}

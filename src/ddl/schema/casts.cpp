// The casts go in a query of their own around the user's. Casting a target in place would change
// what GROUP BY and DISTINCT mean, and a dump would lose the cast of a UNION.
//
// A dump prints every cast as an explicit one, and an explicit cast to varchar(n) cuts its value.
// So a call of kept.check_length stands before each cast that could cut.
#include "ddl/schema/casts.hpp"

#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "planner/rewrites.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/parse_clause.h"
#include "parser/parse_collate.h"
#include "parser/parse_oper.h"
#include "parser/parse_type.h"
}

namespace kept::ddl {
namespace {

using catalog::typeOf;

bool hasType(const Node* value, const ColumnType& wanted) {
  const ColumnType type = typeOf(value);
  return type.type == wanted.type && type.modifier == wanted.modifier;
}

bool canCast(Oid from, Oid to, CoercionContext context) {
  return pg::call(can_coerce_type, 1, &from, &to, context);
}

Node* implicitCast(Node* value, Oid type, int32 typmod) {
  return pg::call(coerce_to_target_type, nullptr, value, typeOf(value).type, type, typmod, COERCION_IMPLICIT,
                  COERCE_EXPLICIT_CAST, -1);
}

Node* checkLength(Node* value, const LengthLimit& limit) {
  if (pg::call(getBaseType, typeOf(value).type) != limit.type) value = implicitCast(value, limit.type, -1);
  if (value == nullptr) return nullptr;
  return query::makeCall(pg::extensionFunction("check_length"), typeOf(value).type,
                         pg::listOf(value, query::makeIntegerConstant(limit.length)));
}

Node* checkName(Node* value) {
  const bool array = OidIsValid(pg::call(get_base_element_type, typeOf(value).type));
  value = implicitCast(value, array ? TEXTARRAYOID : TEXTOID, -1);
  return value != nullptr
             ? query::makeCall(pg::extensionFunction("check_name"), typeOf(value).type, pg::listOf(value))
             : nullptr;
}

// Casts one column, or one field of it.
struct Caster {
  std::string subject;  // as in: column "a" of materialized view "v"

  [[noreturn]] void refuse(const ColumnType& from, const ColumnType& to, const std::string& detail) const {
    const bool writable = canCast(from.type, to.type, COERCION_EXPLICIT);
    const std::string wanted = catalog::typeName(to);
    pg::raise({ERRCODE_DATATYPE_MISMATCH,
               subject + " is declared " + wanted + ", but the query gives " + catalog::typeName(from),
               writable ? detail : "There is no cast between these types.",
               writable ? "Write the cast in the query: (...)::" + wanted + "."
                        : "Change the declared type or the query."});
  }

  Node* cast(Node* value, const ColumnType& to) const {
    if (hasType(value, to)) return value;
    const ColumnType from = typeOf(value);
    if (IsA(value, RowExpr) && from.type == RECORDOID) return castRow(pg::as<RowExpr>(value), to);
    if (from.type == RECORDOID || from.type == RECORDARRAYOID)
      refuse(from, to, "Only a ROW(...) that stands in the outermost select list is cast by itself.");
    if (!canCast(from.type, to.type, COERCION_IMPLICIT)) refuse(from, to, "That cast is not implicit.");
    if (wouldRound(from, to)) refuse(from, to, "That cast would round.");
    if (const auto limit = lengthToCheck(from, to)) value = checkLength(value, *limit);
    if (mayCutName(from, to)) value = checkName(value);
    if (value != nullptr) value = implicitCast(value, to.type, to.modifier);
    if (value == nullptr) refuse(from, to, "That cast is not implicit.");
    if (hasType(value, to)) return value;
    return pg::as<Node>(pg::call(makeRelabelType, pg::as<Expr>(value), to.type, to.modifier, InvalidOid,
                                 COERCE_EXPLICIT_CAST));  // sheds a length or scale
  }

  Node* castRow(const RowExpr* row, const ColumnType& to) const {
    const Oid composite = pg::call(typeidTypeRelid, pg::call(getBaseType, to.type));
    if (!OidIsValid(composite)) refuse(typeOf(pg::as<Node>(row)), to, "That cast is not implicit.");
    const pg::OpenRelation type(composite, AccessShareLock);
    RowExpr* fitted = pg::copy(row);
    for (int i = 0, next = 0; i < type->rd_att->natts && next < list_length(row->args); ++i) {
      const auto* field = TupleDescAttr(type->rd_att, i);
      if (field->attisdropped) continue;
      void*& argument = lfirst(list_nth_cell(fitted->args, next++));
      const Caster inner{"field \"" + std::string(NameStr(field->attname)) + "\" of " + subject};
      argument = inner.castField(pg::as<Node>(argument), {field->atttypid, field->atttypmod});
    }
    return implicitCast(pg::as<Node>(fitted), to.type, to.modifier);  // raises for a wrong number of fields
  }

  // A bare literal has no type yet. It takes the field's, and the field's length or scale after that.
  Node* castField(Node* value, const ColumnType& to) const {
    if (typeOf(value).type == UNKNOWNOID) {
      value = implicitCast(value, pg::call(getBaseType, to.type), -1);
      if (IsA(value, Const) && pg::as<Const>(value)->constisnull)
        return implicitCast(value, to.type, to.modifier);
    }
    return cast(value, to);
  }
};

Caster casterFor(const ColumnType& column, const std::string& view_name) {
  return {"column \"" + column.name + "\" of materialized view \"" + view_name + '"'};
}

std::vector<TargetEntry*> outputsOf(const Query* query) {
  std::vector<TargetEntry*> outputs;
  for (auto* target : pg::each<TargetEntry>(query->targetList)) {
    if (!target->resjunk) outputs.push_back(target);
  }
  return outputs;
}

// PostgreSQL casts an anonymous row only where it is written. A row that the query groups or sorts
// by may change its type, but no field's.
void castRowInPlace(TargetEntry* target, const ColumnType& to, const Caster& caster) {
  auto* value = pg::as<Node>(target->expr);
  if (!IsA(value, RowExpr) || typeOf(value).type != RECORDOID) return;
  Node* cast = caster.cast(value, to);
  if (target->ressortgroupref != 0 &&
      !(IsA(cast, RowExpr) && pg::call(equal, pg::as<RowExpr>(cast)->args, pg::as<RowExpr>(value)->args)))
    caster.refuse(typeOf(value), to, "The query groups or sorts by this row.");
  pg::call(assign_expr_collations, pg::call(make_parsestate, nullptr), cast);
  target->expr = pg::as<Expr>(cast);
}

// A domain would bring a collation of its own.
Node* withCollation(Node* value, Oid collation) {
  const Oid present = pg::call(exprCollation, value);
  if (!OidIsValid(present) || !OidIsValid(collation) || present == collation) return value;
  auto* collate = KEPT_NODE(CollateExpr);
  collate->arg = pg::as<Expr>(value);
  collate->collOid = collation;
  collate->location = -1;
  return pg::as<Node>(collate);
}

Node* collatedLike(const Node* value, Node* cast) {
  pg::call(assign_expr_collations, pg::call(make_parsestate, nullptr), cast);
  return withCollation(cast, pg::call(exprCollation, value));
}

// The same order on the cast output; null if the order is not the type's own, or the new type has none.
SortGroupClause* sortOfCast(const SortGroupClause* sort, Oid from, Oid to) {
  SortGroupClause* result = pg::copy(sort);
  if (from == to) return result;
  const TypeCacheEntry* before = pg::call(lookup_type_cache, from, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
  if (sort->sortop != before->lt_opr && sort->sortop != before->gt_opr) return nullptr;
  Oid less = InvalidOid;
  Oid greater = InvalidOid;
  pg::call(get_sort_group_operators, to, false, false, false, &less, &result->eqop, &greater,
           &result->hashable);
  result->sortop = sort->sortop == before->lt_opr ? less : greater;
  return OidIsValid(result->sortop) ? result : nullptr;
}

// The outer query's target for one that the inner query sorts by: an output, perhaps under another
// collation. Null for anything else.
TargetEntry* sortTarget(const TargetEntry* sorted, const Query* inner, Query* outer) {
  if (!sorted->resjunk) return pg::as<TargetEntry>(list_nth(outer->targetList, sorted->resno - 1));
  if (!IsA(sorted->expr, CollateExpr)) return nullptr;
  const auto* collate = pg::as<CollateExpr>(sorted->expr);
  for (const TargetEntry* output : outputsOf(inner)) {
    if (!pg::call(equal, output->expr, collate->arg)) continue;
    TargetEntry* cast = sortTarget(output, inner, outer);
    Node* value = withCollation(pg::as<Node>(pg::copy(cast->expr)), collate->collOid);
    if (!IsA(value, CollateExpr)) return cast;
    pg::append(outer->targetList, pg::call(makeTargetEntry, pg::as<Expr>(value),
                                           list_length(outer->targetList) + 1, nullptr, true));
    return pg::as<TargetEntry>(llast(outer->targetList));
  }
  return nullptr;
}

// The view's order is that of its outermost query, so that one repeats as much of it as it can.
void repeatOrder(const Query* inner, Query* outer) {
  for (auto* sort : pg::each<SortGroupClause>(inner->sortClause)) {
    const TargetEntry* sorted = pg::call(get_sortgroupclause_tle, sort, inner->targetList);
    TargetEntry* target = sortTarget(sorted, inner, outer);
    if (target == nullptr) return;
    SortGroupClause* repeated =
        sortOfCast(sort, typeOf(pg::as<Node>(sorted->expr)).type, typeOf(pg::as<Node>(target->expr)).type);
    if (repeated == nullptr) return;
    repeated->tleSortGroupRef = pg::call(assignSortGroupRef, target, outer->targetList);
    pg::append(outer->sortClause, repeated);
  }
}

Query* selectCasts(Query* inner, const ColumnTypes& declared, const std::string& view_name) {
  List* names = catalog::nameList(catalog::mapped(declared, &ColumnType::name));
  ParseState* state = pg::call(make_parsestate, nullptr);
  pg::call(addRangeTableEntryForSubquery, state, inner, pg::call(makeAlias, "query", names), false, true);
  const Node* from = query::makeEntryReference(1);
  Query* outer = query::makeSelect();
  outer->rtable = state->p_rtable;
  outer->jointree = pg::call(makeFromExpr, pg::listOf(from), nullptr);
  for (TargetEntry* output : outputsOf(inner)) {
    const ColumnType& column = declared[output->resno - 1];
    auto* value = pg::as<Node>(pg::call(makeVarFromTargetEntry, 1, output));
    Node* cast = collatedLike(value, casterFor(column, view_name).cast(value, column));
    pg::append(outer->targetList, pg::call(makeTargetEntry, pg::as<Expr>(cast), output->resno,
                                           pg::copyText(column.name), false));
  }
  repeatOrder(inner, outer);
  return outer;
}

}  // namespace

Query* castOutputs(Query* query, const ColumnTypes& declared, const std::string& view_name) {
  bool fits = true;
  for (TargetEntry* output : outputsOf(query)) {
    const ColumnType& column = declared.at(output->resno - 1);
    castRowInPlace(output, column, casterFor(column, view_name));
    fits = fits && hasType(pg::as<Node>(output->expr), column);
  }
  return fits ? query : selectCasts(query, declared, view_name);
}

// Only a cast that is just what selectCasts made is ours. Any other is the user's, and is meant to cut.
bool addNameChecks(Query* stored) {
  const auto [inner, index] = planner::onlySourceOf(stored);
  if (inner == nullptr || inner->rtekind != RTE_SUBQUERY || inner->alias == nullptr ||
      inner->alias->colnames == NIL || std::strcmp(inner->alias->aliasname, "query") != 0)
    return false;
  bool added = false;
  for (TargetEntry* given : outputsOf(inner->subquery)) {
    if (given->resno > list_length(stored->targetList)) break;
    auto* output = pg::as<TargetEntry>(list_nth(stored->targetList, given->resno - 1));
    auto* value = pg::as<Node>(pg::call(makeVarFromTargetEntry, index, given));
    const ColumnType to = typeOf(pg::as<Node>(output->expr));
    Node* bare = mayCutName(typeOf(value), to) ? implicitCast(value, to.type, to.modifier) : nullptr;
    if (bare == nullptr || !pg::call(equal, collatedLike(value, bare), output->expr)) continue;
    output->expr = pg::as<Expr>(collatedLike(value, Caster{}.cast(value, to)));
    added = true;
  }
  return added;
}

Query* withoutLengthChecks(const Query* stored) {
  const std::array checks{pg::extensionFunction("check_length"), pg::extensionFunction("check_name")};
  const auto is_check = [&](const Node* node, int /*depth*/) {
    return IsA(node, FuncExpr) && std::ranges::count(checks, pg::as<FuncExpr>(node)->funcid) > 0;
  };
  // Like the call, what takes its place has no length of its own.
  const auto unwrap = [&](Node* node, int depth) -> Node* {
    if (!is_check(node, depth)) return nullptr;
    const auto* call = pg::as<FuncExpr>(node);
    return pg::as<Node>(pg::call(makeRelabelType, pg::as<Expr>(linitial(call->args)), call->funcresulttype,
                                 -1, call->funccollid, COERCE_IMPLICIT_CAST));
  };
  Node* result = nullptr;
  for (const void* query = stored; pg::contains(query, is_check); query = result)
    result = pg::rewrite(query, unwrap);
  return pg::as<Query>(result);
}

}  // namespace kept::ddl

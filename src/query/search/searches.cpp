// Which conditions an index can serve, and by what key.
#include "algebra/build.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"
#include "query/search/differences.hpp"
#include "query/search/hashes.hpp"
#include "query/search/positions.hpp"
#include "query/search/sort_values.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_operator.h"
#include "parser/parse_coerce.h"
}

namespace kept::query {
namespace {

using algebra::Search;
using algebra::Searches;

algebra::Expr firstElementOf(Node* array) {
  auto* element = KEPT_NODE(SubscriptingRef);
  element->refcontainertype = baseTypeOf(array);
  element->refelemtype = element->refrestype = pg::call(get_element_type, element->refcontainertype);
  element->reftypmod = -1;
  element->refcollid = pg::call(exprCollation, array);
  element->refupperindexpr = pg::listOf(makeIntegerConstant(1));
  element->refexpr = pg::as<::Expr>(array);
  return {element};
}

// `own op other`, where the operator is strict.
struct Comparand {
  Node* own;
  Node* other;
  Oid op;
  Oid collation;

  [[nodiscard]] Search search(Search::Kind kind, const void* key, const void* bound) const {
    return {kind,
            {key},
            {bound},
            true,
            true,
            {withoutRelabels(own)},
            op,
            collation,
            {withoutRelabels(other)},
            static_cast<std::uint64_t>(pg::call(TypeCategory, baseTypeOf(own)))};
  }

  [[nodiscard]] Searches bounds(Search::Kind kind, const void* position, const void* bound) const {
    using enum Search::Kind;
    if (kind != Equal) return {search(kind, position, bound)};
    return {search(AtMost, position, bound), search(AtLeast, position, bound)};
  }

  [[nodiscard]] std::optional<Search> byHash() const {
    RegProcedure own_hash = InvalidOid;
    RegProcedure other_hash = InvalidOid;
    if (!pg::call(op_hashjoinable, op, typeOf(own)) ||
        !pg::call(get_op_hash_functions, op, &own_hash, &other_hash))
      return std::nullopt;
    Search found = search(Search::Kind::Equal, makeHash(own_hash, own, collation).handle,
                          makeHash(other_hash, other, collation).handle);
    if (op == ARRAY_EQ_OP) found.key_value = firstElementOf(other);
    return found;
  }

  [[nodiscard]] Searches byOverlap() const {
    constexpr Oid kTests[] = {OID_RANGE_OVERLAP_OP,
                              OID_RANGE_CONTAINS_ELEM_OP,
                              OID_RANGE_ELEM_CONTAINED_OP,
                              OID_INET_OVERLAP_OP,
                              OID_INET_SUB_OP,
                              OID_INET_SUBEQ_OP,
                              OID_INET_SUP_OP,
                              OID_INET_SUPEQ_OP};
    const auto has_ends = [](const Node* side) {
      return typeOf(side) == INETOID || pg::call(type_is_range, typeOf(side));
    };
    if (std::ranges::count(kTests, op) == 0 || !pg::isBuiltIn(typeOf(has_ends(own) ? own : other))) return {};
    return {search(Search::Kind::AtMost, makePosition(own), makePosition(other, has_ends(other))),
            search(Search::Kind::AtLeast, makePosition(own, has_ends(own)), makePosition(other))};
  }

  [[nodiscard]] Searches searches() const {
    using enum Search::Kind;
    if (const auto hashed = byHash()) return {*hashed};
    if (Searches ends = byOverlap(); !ends.empty()) return ends;
    const std::string name = pg::isBuiltIn(op) ? pg::call(get_opname, op) : "";
    const Search::Kind kind = name == "="                   ? Equal
                              : name == "<" || name == "<=" ? AtMost
                              : name == ">" || name == ">=" ? AtLeast
                                                            : Other;
    if (const auto sides = kind != Other ? positionsOfSides(own, other) : std::nullopt)
      return bounds(kind, sides->first, sides->second);
    if (const auto sides = sortValuesOf(op, collation, own, other)) {
      const Search::Kind side = sides->strategy < BTEqualStrategyNumber ? AtMost : AtLeast;
      Searches found =
          bounds(sides->strategy == BTEqualStrategyNumber ? Equal : side, sides->left, sides->right);
      for (Search& each : found) each.scale = std::uint64_t{typeOf(sides->left)} << 32U | collation;
      return found;
    }
    Search as_written = search(kind, withoutRelabels(own), other);
    as_written.indexable = false;
    return {as_written};
  }
};

Searches searchesOfAny(const Node* test, const Comparand& sides, Expressions& expressions) {
  using enum Search::Kind;
  const bool owns_value = sides.own == linitial(pg::as<ScalarArrayOpExpr>(test)->args);
  if (!expressions.columnsOf({sides.other}).empty()) {
    if (const auto positions = positionsOfAny(test, expressions)) {
      if (owns_value) return {sides.search(Among, positions->left.handle, positions->right.handle)};
      Search search = sides.search(Contains, positions->right.handle, positions->left.handle);
      search.op = InvalidOid;
      return {search};
    }
  }
  if (!owns_value) return {};
  Search as_written = sides.search(Other, sides.own, sides.other);
  as_written.indexable = false;
  return {as_written};
}

// An index of ours finds nulls as it does any other value.
Searches withNulls(std::optional<Search> search) {
  if (!search) return {};
  search->strict = false;
  search->op = InvalidOid;
  return {*search};
}

// The value and the comparison of `value IS NULL OR value > x`, in either order.
std::optional<std::pair<Node*, Node*>> asOpenBound(const Node* condition) {
  const List* arms = is_orclause(condition) ? pg::as<BoolExpr>(condition)->args : NIL;
  if (list_length(arms) != 2) return std::nullopt;
  const int first = IsA(linitial(arms), NullTest) ? 0 : 1;
  const auto* test = pg::as<NullTest>(list_nth(arms, first));
  auto* comparison = pg::as<Node>(list_nth(arms, 1 - first));
  if (!IsA(test, NullTest) || test->nulltesttype != IS_NULL || !IsA(comparison, OpExpr)) return std::nullopt;
  Node* value = withoutRelabels(test->arg);
  const auto is_value = [&](const Node* side) { return pg::call(equal, withoutRelabels(side), value); };
  if (!pg::each<Node>(pg::as<OpExpr>(comparison)->args).any(is_value)) return std::nullopt;
  return std::pair(value, comparison);
}

algebra::Expr orFarthest(algebra::Expr position, bool highest) {
  return {
      makeCoalesce(position.handle, typeOf(position.handle) == FLOAT8OID
                                        ? makeFloatConstant(highest ? kHighestPosition : -kHighestPosition)
                                        : makeFarthestSortValue(position.handle, highest))};
}

// A null of the value stands for no bound, and then a null on the other side passes too.
Search opened(Search search, const Node* value) {
  const bool from_below = search.kind == Search::Kind::AtLeast;
  search.strict = pg::call(equal, search.operand.handle, value);
  if (search.strict) search.own = orFarthest(search.own, from_below);
  search.other = orFarthest(search.other, !from_below);
  search.op = InvalidOid;
  search.horizon.reset();
  return search;
}

}  // namespace

Searches Expressions::searchesOf(algebra::Expr condition, const algebra::ColumnSet& own) {
  const Node* node = nodeOf(condition);
  const auto is_own = [&](const void* side) {
    const algebra::ColumnSet columns = columnsOf({side});
    return !columns.empty() && algebra::within(columns, own) &&
           !pg::contains(side,
                         [](Node* part, int /*depth*/) { return IsA(part, Param) || IsA(part, SubLink); });
  };
  const auto comparand = [&](Oid op, const List* sides, Oid collation) -> std::optional<Comparand> {
    if (list_length(sides) != 2 || !pg::call(op_strict, op)) return std::nullopt;
    const int first = is_own(linitial(sides)) ? 0 : 1;
    const Comparand found{pg::as<Node>(list_nth(sides, first)), pg::as<Node>(list_nth(sides, 1 - first)),
                          first == 0 ? op : pg::call(get_commutator, op), collation};
    const bool apart = is_own(found.own) && !algebra::intersects(columnsOf({found.other}), own);
    return apart && OidIsValid(found.op) ? std::optional(found) : std::nullopt;
  };

  Searches searches;
  if (is_andclause(node)) {
    for (const auto* part : pg::each<Node>(pg::as<BoolExpr>(node)->args))
      searches = algebra::concat(std::move(searches), searchesOf({part}, own));
  } else if (const auto* op = pg::as<OpExpr>(node); IsA(node, OpExpr)) {
    if (const auto sides = comparand(op->opno, op->args, op->inputcollid)) searches = sides->searches();
    for (Search& search : searches) search.horizon = horizonOf(search);
    if (searches.empty()) searches = searchesOfDifference(condition, own, *this);
  } else if (const auto open = asOpenBound(node)) {
    const Searches closed = searchesOf({open->second}, own);
    if (closed.size() == 1 && closed.front().indexable && closed.front().kind != Search::Kind::Equal)
      searches = {opened(closed.front(), open->first)};
  } else if (is_notclause(node) && IsA(get_notclausearg(node), DistinctExpr)) {
    op = pg::as<OpExpr>(get_notclausearg(node));
    if (const auto sides = comparand(op->opno, op->args, op->inputcollid))
      searches = withNulls(sides->byHash());
  } else if (const auto* test = pg::as<NullTest>(node); IsA(node, NullTest)) {
    if (test->nulltesttype != IS_NULL || test->argisrow || !is_own(test->arg)) return {};
    const ColumnId like = newColumn({test->arg});
    const Comparand sides{pg::as<Node>(test->arg), nodeOf(nullLike(like)), groupingKey(like).equality,
                          typeOf(like).collation};
    if (OidIsValid(sides.op)) searches = withNulls(sides.byHash());
  } else if (const auto* any = pg::as<ScalarArrayOpExpr>(node); IsA(node, ScalarArrayOpExpr) && any->useOr) {
    const auto sides = comparand(any->opno, any->args, any->inputcollid);
    if (sides) searches = searchesOfAny(node, *sides, *this);
  }
  return searches;
}

std::optional<algebra::Expr> Expressions::nullOrFails(algebra::Expr value, algebra::Expr comparison) {
  OpExpr* opposite = pg::copy(pg::as<OpExpr>(comparison.handle));
  opposite->opno = pg::call(get_negator, opposite->opno);
  if (!OidIsValid(opposite->opno)) return std::nullopt;
  opposite->opfuncid = pg::call(get_opcode, opposite->opno);
  return algebra::Expr{makeOr(pg::listOf(isNull(value).handle, opposite))};
}

algebra::Expr Expressions::inOrder(algebra::Expr low, algebra::Expr high) {
  return {makeTest("<=", low.handle, high.handle)};
}

algebra::Expr Expressions::linear(algebra::Expr position, algebra::Linear function) {
  return {makeFloatCall(F_FLOAT8PL,
                        makeFloatCall(F_FLOAT8MUL, position.handle, makeFloatConstant(function.rate)),
                        makeFloatConstant(function.offset))};
}

std::optional<algebra::Expr> Expressions::isTooLong(algebra::Expr position) {
  if (!OidIsValid(pg::call(get_element_type, query::typeOf(position.handle)))) return std::nullopt;
  const Node* bytes = makeCall(F_PG_COLUMN_SIZE, INT4OID, pg::listOf(position.handle));
  return algebra::Expr{makeTest(">", bytes, makeIntegerConstant(kLongestSpanEnd))};
}

// A span has no room for the hash, so a box beside it has that alone.
algebra::Exprs Expressions::extent(const algebra::Exprs& keys, algebra::Expr low, algebra::Expr high) {
  const auto box = [&](const void* from, const void* to) {
    return algebra::Expr{
        makeCall(pg::extensionFunction("extent"), BOXOID, pg::listOf(groupHash(keys).handle, from, to))};
  };
  if (query::typeOf(low.handle) == FLOAT8OID) return {box(low.handle, high.handle)};
  const algebra::Expr span{makeSpan(low.handle, high.handle)};
  if (keys.empty()) return {span};
  return {box(makeFloatConstant(0), makeFloatConstant(1)), span};
}

algebra::Expr Expressions::overlap(algebra::Expr extent, algebra::Expr other) {
  return {query::typeOf(extent.handle) == BOXOID ? makeTest("&&", extent.handle, other.handle)
                                                 : makeSpansMeet(extent.handle, other.handle)};
}

}  // namespace kept::query

// Comparisons of a rank with constants.
#include <algorithm>
#include <string_view>

#include "pg/values/builtins.hpp"
#include "query/expressions.hpp"
#include "query/search/positions.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

struct RankTest {
  std::int64_t greatest;              // of the constants
  std::optional<std::int64_t> limit;  // the greatest rank that passes, if there is one
};

bool isRank(const void* value, ColumnId column, const Expressions& expressions) {
  const auto [function, arguments] = callIn(pg::as<Node>(value));
  return expressions.asColumn({function == F_INT4_INT8 ? linitial(arguments) : value}) == column;
}

// Nothing unless all are constants.
std::optional<std::int64_t> greatestOf(const List* values) {
  std::int64_t most = 0;
  for (const Node* value : pg::each<Node>(values)) {
    const auto number = integerIn(value);
    if (!number) return std::nullopt;
    most = std::max(most, *number);
  }
  return most;
}

// Null for an array that is not written out.
List* elementsOf(const Node* array) {
  if (IsA(array, ArrayExpr)) return pg::as<ArrayExpr>(array)->elements;
  const Const* constant = constantOf(array);
  if (constant == nullptr) return NIL;
  return pg::guard([&] {
    ArrayType* values = DatumGetArrayTypeP(constant->constvalue);
    const TypeCacheEntry* type = lookup_type_cache(ARR_ELEMTYPE(values), 0);
    List* elements = NIL;
    ArrayIterator each = array_create_iterator(values, 0, nullptr);
    bool null = false;
    for (Datum value = 0; array_iterate(each, &value, &null);)
      elements = lappend(elements,
                         makeConst(type->type_id, -1, InvalidOid, type->typlen, value, null, type->typbyval));
    return elements;
  });
}

std::optional<RankTest> asListTest(const ScalarArrayOpExpr* list, ColumnId column,
                                   const Expressions& expressions) {
  if (!isRank(linitial(list->args), column, expressions) || !pg::isBuiltIn(list->opno)) return std::nullopt;
  const List* values = elementsOf(pg::as<Node>(lsecond(list->args)));
  if (values == NIL) return std::nullopt;
  const std::string_view name = pg::call(get_opname, list->opno);
  const auto most = name == "=" || name == "<>" ? greatestOf(values) : std::nullopt;
  if (!most) return std::nullopt;
  return RankTest{*most, list->useOr && name == "=" ? most : std::nullopt};
}

// Of the values in `CASE rank WHEN 1 THEN ...`.
std::optional<std::int64_t> greatestCase(const Node* node, ColumnId column, const Expressions& expressions) {
  const auto* choice = pg::as<CaseExpr>(node);
  if (!IsA(node, CaseExpr) || choice->arg == nullptr || !isRank(choice->arg, column, expressions))
    return std::nullopt;
  List* values = NIL;
  for (const auto* when : pg::each<CaseWhen>(choice->args)) {
    const auto sides = expressions.asComparison({when->expr});
    if (!sides || !IsA(sides->left.handle, CaseTestExpr)) return std::nullopt;
    pg::append(values, sides->right.handle);
  }
  return greatestOf(values);
}

std::optional<RankTest> asRankTest(const Node* condition, ColumnId column, const Expressions& expressions) {
  if (IsA(condition, ScalarArrayOpExpr))
    return asListTest(pg::as<ScalarArrayOpExpr>(condition), column, expressions);
  const auto sides = expressions.asComparison({condition});
  if (!sides) return std::nullopt;
  const bool first = isRank(sides->left.handle, column, expressions);
  if (!first && !isRank(sides->right.handle, column, expressions)) return std::nullopt;
  const auto bound = integerIn((first ? sides->right : sides->left).handle);
  if (!bound) return std::nullopt;
  const std::string_view name = pg::call(get_opname, pg::as<OpExpr>(condition)->opno);
  if (name == (first ? "<" : ">")) return RankTest{*bound, *bound - 1};
  return RankTest{*bound, name == "=" || name == (first ? "<=" : ">=") ? bound : std::nullopt};
}

}  // namespace

std::optional<algebra::RankBound> Expressions::rankBound(algebra::Expr call, ColumnId result,
                                                         algebra::Expr condition) const {
  const Oid function = pg::as<WindowFunc>(call.handle)->winfnoid;
  if (function != F_ROW_NUMBER && function != F_RANK_ && function != F_DENSE_RANK_) return std::nullopt;
  const auto test = asRankTest(nodeOf(condition), result, *this);
  const auto limit = test ? test->limit : std::nullopt;
  if (!limit || *limit < 1) return std::nullopt;
  return algebra::RankBound{*limit, function != F_ROW_NUMBER, function == F_DENSE_RANK_};
}

std::optional<std::int64_t> Expressions::greatestCompared(algebra::Expr expr, ColumnId column) const {
  std::int64_t greatest = 0;
  auto others = std::ranges::count(referencesIn(expr), column);
  pg::walk(expr.handle, [&](Node* node, int depth) {
    if (depth > 0) return false;
    const auto test = asRankTest(node, column, *this);
    if (const auto compared = test ? test->greatest : greatestCase(node, column, *this)) {
      greatest = std::max(greatest, *compared);
      --others;
    }
    return !test;
  });
  return others == 0 ? std::optional(greatest) : std::nullopt;
}

}  // namespace kept::query

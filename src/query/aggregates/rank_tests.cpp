// Comparisons of a rank with constants.
#include <algorithm>
#include <string_view>

#include "pg/values/builtins.hpp"
#include "query/expressions.hpp"
#include "query/search/positions.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

struct RankTest {
  std::int64_t greatest;              // of the constants
  std::optional<std::int64_t> limit;  // the greatest rank that passes, if there is one
};

std::optional<RankTest> asListTest(const ScalarArrayOpExpr* list, ColumnId column,
                                   const Expressions& expressions) {
  const auto* values = pg::as<ArrayExpr>(lsecond(list->args));
  if (!IsA(values, ArrayExpr) || expressions.asColumn({linitial(list->args)}) != column ||
      !pg::isBuiltIn(list->opno))
    return std::nullopt;
  const std::string_view name = pg::call(get_opname, list->opno);
  if (name != "=" && name != "<>") return std::nullopt;
  std::int64_t most = 0;
  for (const Node* value : pg::each<Node>(values->elements)) {
    const auto number = integerIn(value);
    if (!number) return std::nullopt;
    most = std::max(most, *number);
  }
  return RankTest{most, list->useOr && name == "=" ? std::optional(most) : std::nullopt};
}

std::optional<RankTest> asRankTest(const Node* condition, ColumnId column, const Expressions& expressions) {
  if (IsA(condition, ScalarArrayOpExpr))
    return asListTest(pg::as<ScalarArrayOpExpr>(condition), column, expressions);
  const auto sides = expressions.asComparison({condition});
  if (!sides) return std::nullopt;
  const bool first = expressions.asColumn(sides->left) == column;
  if (!first && expressions.asColumn(sides->right) != column) return std::nullopt;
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
    const auto test = depth == 0 ? asRankTest(node, column, *this) : std::nullopt;
    if (!test) return true;
    greatest = std::max(greatest, test->greatest);
    --others;
    return false;
  });
  return others == 0 ? std::optional(greatest) : std::nullopt;
}

}  // namespace kept::query

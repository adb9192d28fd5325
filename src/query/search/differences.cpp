#include "query/search/differences.hpp"

#include <cmath>

#include "algebra/build.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/search/sums.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/parse_coerce.h"
}

namespace kept::query {
namespace {

using algebra::Search;

// The share that rounding can take from a position.
constexpr double kShareLostInRounding = 1e-13;
constexpr double kFarthestLimit = 1e18;

// The positions of `first` less `second`, times the factor.
struct Difference {
  const Node* first;
  const Node* second;
  double factor;
  bool is_absolute = false;
};

std::optional<Difference> differenceIn(const Node* value) {
  const auto [inner, factor] = withoutFactors(value);
  if (const Node* argument = argumentOfAbs(inner)) {
    const auto signed_one = factor > 0 ? differenceIn(argument) : std::nullopt;
    if (!signed_one) return std::nullopt;
    return Difference{signed_one->first, signed_one->second, std::abs(factor * signed_one->factor), true};
  }
  const Sum terms = termsOf(inner);
  if (terms.size() != 2 || terms[0].second != -terms[1].second) return std::nullopt;
  return Difference{terms[0].first, terms[1].first, factor * terms[0].second};
}

// The search for `own` beyond or short of `other` plus the distance.
Search boundAt(const Node* own, const Node* other, double distance, bool from_above) {
  const double sign = from_above ? 1 : -1;
  const double widened = distance + sign * (kShareLostInReals * std::abs(distance) + 2 * kLeastPosition);
  Node* position = makePosition(other);
  Node* slack = makeFloatCall(F_FLOAT8MUL, makeCall(F_FLOAT8ABS, FLOAT8OID, pg::listOf(position)),
                              makeFloatConstant(sign * kShareLostInRounding));
  return {.kind = from_above ? Search::Kind::AtMost : Search::Kind::AtLeast,
          .own = {makePosition(own)},
          .other = {makeFloatCall(F_FLOAT8PL, makeFloatCall(F_FLOAT8PL, position, slack),
                                  makeFloatConstant(widened))},
          .operand = {withoutRelabels(own)},
          .value = {other},
          .scale = static_cast<std::uint64_t>(pg::call(TypeCategory, baseTypeOf(own)))};
}

}  // namespace

algebra::Searches searchesOfDifference(algebra::Expr condition, const algebra::ColumnSet& own,
                                       Expressions& expressions) {
  const auto sides = expressions.asComparison(condition);
  if (!sides) return {};
  const bool commuted = expressions.columnsOf(sides->left).empty();
  const auto difference = differenceIn(nodeOf(commuted ? sides->right : sides->left));
  const Const* limit = difference ? constantOf(nodeOf(commuted ? sides->left : sides->right)) : nullptr;
  const char op = *pg::call(get_opname, pg::as<OpExpr>(condition.handle)->opno);
  if (limit == nullptr || !hasPositions(limit->consttype) || op == '=' ||
      expressions.deniedEquality(condition))
    return {};

  const auto is_plain = [&](const Node* term) {
    const auto is_open = [](Node* part, int /*depth*/) { return IsA(part, Param) || IsA(part, SubLink); };
    return !expressions.columnsOf({term}).empty() && !pg::contains(term, is_open);
  };
  const bool own_is_first = algebra::within(expressions.columnsOf({difference->first}), own);
  const Node* sought = own_is_first ? difference->first : difference->second;
  const Node* other = own_is_first ? difference->second : difference->first;
  const double distance =
      positionOf(limit->constvalue, pg::call(getBaseType, limit->consttype)) / difference->factor;
  if (!is_plain(sought) || !is_plain(other) || !algebra::within(expressions.columnsOf({sought}), own) ||
      algebra::intersects(expressions.columnsOf({other}), own) || !(std::abs(distance) < kFarthestLimit))
    return {};

  const bool is_less = (op == '<') != commuted;
  if (difference->is_absolute) {
    if (!is_less) return {};
    return {boundAt(sought, other, distance, true), boundAt(sought, other, -distance, false)};
  }
  const bool first_is_bounded_above = is_less == (difference->factor > 0);
  Search search =
      boundAt(sought, other, own_is_first ? distance : -distance, first_is_bounded_above == own_is_first);
  const auto has_nan = [](const Node* term) {
    const Oid type = baseTypeOf(term);
    return type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID;
  };
  search.difference = commuted ? sides->right : sides->left;
  search.lets_nan_pass = !is_less && (has_nan(sought) || has_nan(other));
  return {search};
}

}  // namespace kept::query

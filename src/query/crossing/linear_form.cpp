#include "query/crossing/linear_form.hpp"

#include "algebra/build.hpp"
#include "query/crossing/interval_parts.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/time/clock.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/parse_coerce.h"
}

namespace kept::query {
namespace {

Node* sumOf(const std::vector<std::pair<const Node*, double>>& terms, double sign) {
  Node* total = makeFloatConstant(0);
  for (const auto& [term, factor] : terms) {
    Node* product = makeFloatCall(F_FLOAT8MUL, makePosition(term), makeFloatConstant(sign * factor));
    total = makeFloatCall(F_FLOAT8PL, total, product);
  }
  return total;
}

}  // namespace

bool LinearForm::add(const Node* term, double factor) {
  pg::checkStackDepth();
  const bool mixed = readsClockParameter(term) && !expressions_.columnsOf({term}).empty();
  if (mixed && isExtreme(term)) return false;
  const Sum parts = mixed ? partsOf(term) : Sum();
  if (parts.empty()) return addWhole(term, factor);
  split_ = true;
  return std::ranges::all_of(parts, [&](const auto& part) { return add(part.first, factor * part.second); });
}

// A row's own time would make nearly every row a parameter.
bool LinearForm::addWhole(const Node* term, double factor) {
  const algebra::ColumnSet columns = expressions_.columnsOf({term});
  const bool timed = readsClockParameter(term);
  (timed ? of_time_ : columns.empty() ? constants_ : of_row_).emplace_back(term, factor);
  return !timed || std::ranges::none_of(columns, [&](ColumnId column) {
    const char category = pg::call(TypeCategory, expressions_.typeOf(column).type);
    return category == TYPCATEGORY_DATETIME || category == TYPCATEGORY_RANGE;
  });
}

bool LinearForm::isPlain() const {
  return of_row_.size() + constants_.size() == 1 && of_time_.size() == 1 && !split_;
}

// Constants go with the bound where they can, so that comparisons of one column share an index.
Node* LinearForm::value(bool plain) const {
  const Sum& terms = of_row_.empty() ? constants_ : of_row_;
  return plain ? makePosition(terms.front().first) : sumOf(terms, 1);
}

Node* LinearForm::bound(bool plain) const {
  if (plain) return makePosition(of_time_.front().first);
  return sumOf(of_row_.empty() ? of_time_ : algebra::concat(of_time_, constants_), -1);
}

bool LinearForm::isExtreme(const Node* term) {
  if (IsA(term, MinMaxExpr)) {
    for (const auto* argument : pg::each<Node>(pg::as<MinMaxExpr>(term)->args))
      candidates.push_back(argument);
  } else if (const Node* value = argumentOfAbs(term)) {
    candidates = {value, makeNegation(value)};
  }
  extreme = candidates.empty() ? nullptr : term;
  return extreme != nullptr;
}

Sum LinearForm::partsOf(const Node* term) {
  if (typeOf(term) == FLOAT4OID) return {};  // it rounds by more than a band's margin
  const auto [function, arguments] = callIn(term);
  const int sign = signOfInterval(function);
  if (sign == 0 || !lacksDays(pg::as<Node>(lsecond(arguments)))) return termsOf(term);
  return {{pg::as<Node>(linitial(arguments)), 1}, {pg::as<Node>(lsecond(arguments)), sign}};
}

}  // namespace kept::query

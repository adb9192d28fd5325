#include "query/crossing/linear_form.hpp"

#include "algebra/build.hpp"
#include "query/crossing/interval_parts.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/time/clock.hpp"
#include "query/time/time_units.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/parse_coerce.h"
#include "utils/datetime.h"
}

namespace kept::query {
namespace {

std::optional<double> constantNumber(const Node* expression) {
  const Const* value = fixedValueOf(expression);
  const double number = value != nullptr ? positionOf(value->constvalue, value->consttype) : 0;
  return std::abs(number) > 1e-9 && std::abs(number) < 1e18 ? std::optional(number) : std::nullopt;
}

Node* sumOf(const std::vector<std::pair<const Node*, double>>& terms, double sign) {
  Node* total = makeFloatConstant(0);
  for (const auto& [term, factor] : terms) {
    Node* product = makeFloatCall(F_FLOAT8MUL, makePosition(term), makeFloatConstant(sign * factor));
    total = makeFloatCall(F_FLOAT8PL, total, product);
  }
  return total;
}

}  // namespace

bool isDifferenceOfTimes(const Node* node) {
  const Oid function = callIn(node).first;
  return function == F_TIMESTAMPTZ_MI || function == F_TIMESTAMP_MI;
}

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
  const auto [function, arguments] = callIn(term);
  if (IsA(term, MinMaxExpr)) {
    for (const auto* argument : pg::each<Node>(pg::as<MinMaxExpr>(term)->args))
      candidates.push_back(argument);
  } else if (function == F_ABS_NUMERIC || function == F_ABS_FLOAT8 || function == F_ABS_INT4) {
    const Oid minus = function == F_ABS_NUMERIC  ? F_NUMERIC_UMINUS
                      : function == F_ABS_FLOAT8 ? F_FLOAT8UM
                                                 : F_INT4UM;
    candidates = {pg::as<Node>(linitial(arguments)), makeCall(minus, typeOf(term), pg::copy(arguments))};
  }
  extreme = candidates.empty() ? nullptr : term;
  return extreme != nullptr;
}

LinearForm::Sum LinearForm::partsOf(const Node* term) {
  const auto [function, arguments] = callIn(term);
  const auto argument = [list = arguments](int position) { return pg::as<Node>(list_nth(list, position)); };
  constexpr double kDay = USECS_PER_DAY;
  if (const int sign = signOfInterval(function); sign != 0 && lacksDays(argument(1)))
    return {{argument(0), 1}, {argument(1), sign}};
  switch (function) {
    case F_TIMESTAMPTZ_MI:
    case F_TIMESTAMP_MI:
    case F_INTERVAL_MI:
    case F_NUMERIC_SUB:
    case F_FLOAT8MI:
    case F_INT4MI:
    case F_INT8MI:
      return {{argument(0), 1}, {argument(1), -1}};
    case F_INTERVAL_PL:
    case F_NUMERIC_ADD:
    case F_FLOAT8PL:
    case F_INT4PL:
    case F_INT8PL:
      return {{argument(0), 1}, {argument(1), 1}};
    case F_INTERVAL_UM:
    case F_NUMERIC_UMINUS:
    case F_FLOAT8UM:
    case F_INT4UM:
      return {{argument(0), -1}};
    case F_DATE_MI:
      return {{argument(0), 1 / kDay}, {argument(1), -1 / kDay}};
    case F_DATE_PLI:
    case F_DATE_MII:
      return {{argument(0), 1}, {argument(1), function == F_DATE_PLI ? kDay : -kDay}};
    case F_NUMERIC_INT4:
    case F_NUMERIC_INT8:
    case F_FLOAT8_INT4:
    case F_FLOAT8_NUMERIC:
      return {{argument(0), 1}};
    case F_EXTRACT_TEXT_INTERVAL:
    case F_DATE_PART_TEXT_INTERVAL:  // the epoch of an interval with years is not its position
      return timeUnitOf(argument(0)) == DTK_EPOCH && isDifferenceOfTimes(argument(1))
                 ? Sum{{argument(1), 1.0 / USECS_PER_SEC}}
                 : Sum();
    case F_NUMERIC_DIV:
    case F_FLOAT8DIV:
    case F_NUMERIC_MUL:
    case F_FLOAT8MUL: {
      const auto number = constantNumber(argument(1));
      const bool divides = function == F_NUMERIC_DIV || function == F_FLOAT8DIV;
      return number ? Sum{{argument(0), divides ? 1 / *number : *number}} : Sum();
    }
    default:
      return {};
  }
}

}  // namespace kept::query

#include "query/search/sums.hpp"

#include <cmath>
#include <string_view>

#include "pg/values/builtins.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/datetime.h"
}

namespace kept::query {
namespace {

std::optional<double> constantNumber(const Node* expression) {
  const Const* value = constantOf(expression);
  const double number = value != nullptr ? positionOf(value->constvalue, value->consttype) : 0;
  return std::abs(number) > 1e-9 && std::abs(number) < 1e18 ? std::optional(number) : std::nullopt;
}

bool hasFractions(Oid type) { return type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID; }

bool isNumber(Oid type) {
  return hasFractions(type) || type == INT2OID || type == INT4OID || type == INT8OID || type == MONEYOID;
}

}  // namespace

char arithmeticOf(const Node* node) {
  if (!IsA(node, OpExpr) || !pg::isBuiltIn(pg::as<OpExpr>(node)->opno)) return 0;
  const List* operands = pg::as<OpExpr>(node)->args;
  if (!isNumber(baseTypeOf(linitial(operands))) || !isNumber(baseTypeOf(llast(operands)))) return 0;
  const std::string_view name = pg::call(get_opname, pg::as<OpExpr>(node)->opno);
  const bool is_exact = name == "+" || name == "-" || (name == "*" && typeOf(node) != MONEYOID) ||
                        (name == "/" && hasFractions(typeOf(node)));
  return is_exact ? name.front() : '\0';
}

bool isDifferenceOfTimes(const Node* node) {
  const Oid function = callIn(node).first;
  return function == F_TIMESTAMPTZ_MI || function == F_TIMESTAMP_MI;
}

const Node* argumentOfAbs(const Node* node) {
  const auto [function, arguments] = callIn(node);
  const bool is_abs = OidIsValid(function) && pg::isBuiltIn(function) &&
                      std::strcmp(pg::call(get_func_name, function), "abs") == 0;
  return is_abs ? pg::as<Node>(linitial(arguments)) : nullptr;
}

Sum termsOf(const Node* term) {
  const auto [function, arguments] = callIn(term);
  const auto argument = [list = arguments](int position) { return pg::as<Node>(list_nth(list, position)); };
  constexpr double kDay = USECS_PER_DAY;
  if (const char op = arithmeticOf(term); op == '+' || op == '-') {
    const double sign = op == '+' ? 1 : -1;
    return list_length(arguments) == 1 ? Sum{{argument(0), sign}}
                                       : Sum{{argument(0), 1}, {argument(1), sign}};
  }
  switch (function) {
    case F_TIMESTAMPTZ_MI:
    case F_TIMESTAMP_MI:
    case F_INTERVAL_MI:
      return {{argument(0), 1}, {argument(1), -1}};
    case F_INTERVAL_PL:
      return {{argument(0), 1}, {argument(1), 1}};
    case F_INTERVAL_UM:
      return {{argument(0), -1}};
    case F_DATE_MI:
      return {{argument(0), 1 / kDay}, {argument(1), -1 / kDay}};
    case F_DATE_PLI:
    case F_DATE_MII:
      return {{argument(0), 1}, {argument(1), function == F_DATE_PLI ? kDay : -kDay}};
    case F_INT4_INT2:
    case F_INT8_INT2:
    case F_INT8_INT4:
    case F_FLOAT8_FLOAT4:
    case F_NUMERIC_INT2:
    case F_NUMERIC_INT4:
    case F_NUMERIC_INT8:
    case F_FLOAT8_INT2:
    case F_FLOAT8_INT4:
    case F_FLOAT8_INT8:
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

std::pair<const Node*, double> withoutFactors(const Node* value) {
  double factor = 1;
  for (Sum terms = termsOf(value); terms.size() == 1; terms = termsOf(value)) {
    value = terms.front().first;
    factor *= terms.front().second;
  }
  return {value, factor};
}

}  // namespace kept::query

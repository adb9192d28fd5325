#include "query/time_units.hpp"

#include "pg/values/builtins.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/scansup.h"
#include "utils/datetime.h"
}

namespace kept::query {

std::pair<Oid, const List*> callIn(const Node* node) {
  if (IsA(node, OpExpr))
    return {pg::call(get_opcode, pg::as<OpExpr>(node)->opno), pg::as<OpExpr>(node)->args};
  if (IsA(node, FuncExpr)) return {pg::as<FuncExpr>(node)->funcid, pg::as<FuncExpr>(node)->args};
  return {InvalidOid, NIL};
}

bool isFixed(const Node* node) {
  return !pg::contains(node, [](Node* part, int /*depth*/) {
    if (const Oid function = callIn(part).first; OidIsValid(function)) {
      return !pg::isBuiltIn(function) || pg::call(get_func_retset, function) ||
             pg::call(func_volatile, function) == PROVOLATILE_VOLATILE;
    }
    if (IsA(part, CoerceViaIO)) return !pg::isBuiltIn(typeOf(part));
    return !IsA(part, Const) && !IsA(part, List) && !IsA(part, RelabelType) && !IsA(part, NamedArgExpr);
  });
}

const Const* fixedValueOf(const Node* node) {
  if (!isFixed(node)) return nullptr;
  const auto* value = pg::as<Const>(pg::guard([&] {
    return evaluate_expr(expression_planner(pg::as<Expr>(node)), exprType(node), -1, exprCollation(node));
  }));
  return value->constisnull ? nullptr : value;
}

const Const* constantOf(const Node* node) {
  return pg::call(contain_mutable_functions, pg::as<Node>(node)) ? nullptr : fixedValueOf(node);
}

std::optional<int> timeUnitOf(const Node* name) {
  const Const* value = fixedValueOf(name);
  if (value == nullptr) return std::nullopt;
  int unit = 0;
  const int kind = pg::guard([&] {
    const char* given = TextDatumGetCString(value->constvalue);
    char* word = downcase_truncate_identifier(given, static_cast<int>(std::strlen(given)), false);
    const int found = DecodeUnits(0, word, &unit);
    return found != UNKNOWN_FIELD ? found : DecodeSpecial(0, word, &unit);
  });
  return kind == UNITS || (kind == RESERV && unit == DTK_EPOCH) ? std::optional(unit) : std::nullopt;
}

bool isUnderAMinute(int unit) { return unit == DTK_SECOND || unit == DTK_MILLISEC || unit == DTK_MICROSEC; }

}  // namespace kept::query

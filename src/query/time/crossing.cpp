// Finds the rows for which a comparison with the time has changed. The comparison is brought into the form
//
//   value(row) op bound(time, parameters),
//
// and those rows have their value between the old and the new bound. `now() - created < '30 days'` has the
// value created + 30 days. In `created > now() AT TIME ZONE zone`, the zone is a parameter, and each has a
// bound.
#include <strings.h>

#include "algebra/build.hpp"
#include "pg/names.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/time/clock.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/parse_coerce.h"
}

namespace kept::query {
namespace {

constexpr double kRoundingSlack = 1e-12;  // of a sum of positions

// By image, which every type has.
Node* differ(Node* left, Node* right) {
  const auto image = [](Node* value) {
    return makeCall(pg::extensionFunction("row_image"), BYTEAOID, pg::listOf(value));
  };
  return makeTest("<>", image(left), image(right));
}

std::optional<double> constantNumber(const void* expression) {
  const auto* folded = pg::as<Const>(pg::call(eval_const_expressions, nullptr, pg::as<Node>(expression)));
  if (!IsA(folded, Const) || folded->constisnull) return std::nullopt;
  const double number = positionOf(folded->constvalue, folded->consttype);
  return std::abs(number) > 1e-9 && std::abs(number) < 1e18 ? std::optional(number) : std::nullopt;
}

std::pair<Oid, const List*> callIn(const Node* node) {
  if (IsA(node, OpExpr))
    return {pg::call(get_opcode, pg::as<OpExpr>(node)->opno), pg::as<OpExpr>(node)->args};
  if (IsA(node, FuncExpr)) return {pg::as<FuncExpr>(node)->funcid, pg::as<FuncExpr>(node)->args};
  return {InvalidOid, NIL};
}

// A difference of two times has no months, whose epoch is not their position.
bool takesEpochOfDifference(const List* arguments) {
  const auto* field = pg::as<Const>(linitial(arguments));
  const Oid function = callIn(pg::as<Node>(lsecond(arguments))).first;
  return IsA(field, Const) && !field->constisnull &&
         (function == F_TIMESTAMPTZ_MI || function == F_TIMESTAMP_MI) &&
         strcasecmp(pg::guard([&] { return TextDatumGetCString(field->constvalue); }), "epoch") == 0;
}

// The comparison's left side less its right, as a sum of positions.
class Terms {
 public:
  Terms(algebra::Expr predicate, const Expressions& expressions) : expressions_(expressions) {
    const auto sides = expressions.asComparison(predicate);
    const auto positions = sides ? positionsOfSides(sides->left.handle, sides->right.handle) : std::nullopt;
    const auto argument = [](Node* position) {
      return pg::as<Node>(linitial(pg::as<FuncExpr>(position)->args));
    };
    found = positions && add(argument(positions->first), 1) && add(argument(positions->second), -1);
  }

  [[nodiscard]] bool isExact() const { return of_row_.size() == 1 && of_time_.size() == 1 && !split_; }
  [[nodiscard]] Node* value() const { return isExact() ? makePosition(of_row_[0].first) : sum(of_row_, 1); }
  [[nodiscard]] Node* bound() const {
    return isExact() ? makePosition(of_time_[0].first) : sum(of_time_, -1);
  }

  bool found = false;

 private:
  using Sum = std::vector<std::pair<Node*, double>>;

  static Node* sum(const Sum& terms, double sign) {
    Node* total = makeFloatConstant(0);
    for (const auto& [term, factor] : terms) {
      Node* product =
          makeCall(F_FLOAT8MUL, FLOAT8OID, pg::listOf(makePosition(term), makeFloatConstant(sign * factor)));
      total = makeCall(F_FLOAT8PL, FLOAT8OID, pg::listOf(total, product));
    }
    return total;
  }

  // A row's own time would make nearly every row a parameter.
  bool add(Node* term, double factor) {
    pg::checkStackDepth();
    if (!readsClockParameter(term)) {
      of_row_.emplace_back(term, factor);
      return true;
    }
    const algebra::ColumnSet columns = expressions_.columnsOf({term});
    if (const Sum parts = columns.empty() ? Sum() : partsOf(term); !parts.empty()) {
      split_ = true;
      return std::ranges::all_of(parts,
                                 [&](const auto& part) { return add(part.first, factor * part.second); });
    }
    of_time_.emplace_back(term, factor);
    return std::ranges::none_of(columns, [&](ColumnId column) {
      return pg::call(TypeCategory, expressions_.typeOf(column).type) == TYPCATEGORY_DATETIME;
    });
  }

  static Sum partsOf(const Node* term) {
    const auto [function, arguments] = callIn(term);
    const auto argument = [list = arguments](int position) { return pg::as<Node>(list_nth(list, position)); };
    constexpr double kDay = USECS_PER_DAY;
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
      case F_DATE_PART_TEXT_INTERVAL:
        return takesEpochOfDifference(arguments) ? Sum{{argument(1), 1.0 / USECS_PER_SEC}} : Sum();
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

  const Expressions& expressions_;
  Sum of_row_;
  Sum of_time_;
  bool split_ = false;
};

// Whether any part that reads the time and no column has another value: current_date seldom has. The planner
// checks this once, and reads no row if it fails.
Node* anyPartMoved(algebra::Expr predicate, Expressions& expressions) {
  List* moves = NIL;
  pg::walk(predicate.handle, [&](Node* node, int depth) {
    if (!readsClockParameter(node)) return false;
    const auto is_open = [](Node* part, int /*depth*/) {
      return IsA(part, Var) || IsA(part, CaseTestExpr) || IsA(part, SubLink);
    };
    const bool is_call =
        depth == 0 && (IsA(node, FuncExpr) || IsA(node, OpExpr)) && !pg::contains(node, is_open);
    if (!is_call && !IsA(node, Param)) return true;
    pg::append(moves, differ(node, nodeOf(expressions.atPreviousTime({node}))));
    return false;
  });
  return makeOr(moves);
}

}  // namespace

algebra::Columns Expressions::timeParameters(algebra::Expr predicate) {
  const Terms terms(predicate, *this);
  const algebra::ColumnSet columns = terms.found ? columnsOf({terms.bound()}) : algebra::ColumnSet();
  return {columns.begin(), columns.end()};
}

algebra::Exprs Expressions::changedWithTime(algebra::Expr now, const algebra::Substitution& values) {
  const algebra::Expr before = atPreviousTime(now);
  const Node* changed = differ(nodeOf(now), nodeOf(before));
  const Terms terms(now, *this);
  if (!terms.found) return {{makeAnd(pg::listOf(anyPartMoved(now, *this), changed))}};

  const algebra::Expr bound = substitute({terms.bound()}, values);
  const algebra::Expr old_bound = atPreviousTime(bound);
  const Node* moved = anyPartMoved(now, *this);
  if (!values.empty()) moved = makeAnd(pg::listOf(moved, differ(nodeOf(bound), nodeOf(old_bound))));
  const Node* within =
      makeBetween(terms.value(), nodeOf(bound), nodeOf(old_bound), terms.isExact() ? 0 : kRoundingSlack);
  const Node* unknown = makeTest("<>", isNull(bound).handle, isNull(old_bound).handle);
  const algebra::Expr from_or_to_null{makeAnd(pg::listOf(unknown, changed))};
  if (!terms.isExact() || !values.empty())
    return {{makeAnd(pg::listOf(moved, within, changed))}, from_or_to_null};
  // In this form the user's own index can serve too.
  return {{makeAnd(pg::listOf(moved, now.handle, negate(before).handle, within))},
          {makeAnd(pg::listOf(moved, before.handle, negate(now).handle, within))},
          from_or_to_null};
}

}  // namespace kept::query

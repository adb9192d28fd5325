// A comparison changes only when some difference between a row's value and the time changes its sign. This
// file knows which differences those are. `now() - created < '30 days'` has one, and `valid @> now()` has one
// for each end of the range.
#include "query/crossing/bands.hpp"

#include <array>
#include <cmath>
#include <string_view>

#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "query/crossing/linear_form.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/time/clock.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/datetime.h"
}

namespace kept::query {
namespace {

using Nodes = std::vector<const Node*>;

constexpr std::size_t kMostBands = 12;  // each is a lookup at every move of the time
constexpr int kMostChoices = 16;
constexpr double kOneDay = USECS_PER_DAY;
constexpr double kOneMonth = DAYS_PER_MONTH * kOneDay;  // as intervals are compared

const Node* argumentOf(const Node* call, int position) {
  return pg::as<Node>(list_nth(callIn(call).second, position));
}

Node* floatCall(Oid function, const void* left, double right) {
  return makeFloatCall(function, left, makeFloatConstant(right));
}

bool isAge(const Node* node) {
  const Oid function = callIn(node).first;
  return function == F_AGE_TIMESTAMPTZ_TIMESTAMPTZ || function == F_AGE_TIMESTAMP_TIMESTAMP;
}

// The age in a count of its seconds, and the limit as its position. The two differ only from a year on.
std::optional<std::pair<const Node*, const Node*>> asSecondsOfAge(const Node* value, const Node* limit) {
  const auto [seconds, factor] = withoutFactors(value);
  const Oid function = callIn(seconds).first;
  const Const* constant = constantOf(limit);
  if ((function != F_EXTRACT_TEXT_INTERVAL && function != F_DATE_PART_TEXT_INTERVAL) || constant == nullptr ||
      timeUnitOf(argumentOf(seconds, 0)) != DTK_EPOCH || !isAge(argumentOf(seconds, 1)))
    return std::nullopt;
  const double position =
      positionOf(constant->constvalue, pg::call(getBaseType, constant->consttype)) / factor * USECS_PER_SEC;
  if (!(std::abs(position) < MONTHS_PER_YEAR * kOneMonth - kOneDay)) return std::nullopt;
  return std::pair(argumentOf(seconds, 1), makeFloatConstant(position));
}

// A whole number of some unit in a quantity.
struct Rounding {
  enum class Kind { Down, Up, TowardsZero, Nearest } kind;
  const Node* quantity;
  double unit = 1;
};

std::optional<Rounding> asRounding(const Node* node) {
  using enum Rounding::Kind;
  const auto [function, arguments] = callIn(node);
  if (function == F_EXTRACT_TEXT_INTERVAL || function == F_DATE_PART_TEXT_INTERVAL) {
    const auto unit = timeUnitOf(argumentOf(node, 0));
    const Node* span = argumentOf(node, 1);
    if (unit == DTK_DAY && isDifferenceOfTimes(span)) return Rounding{TowardsZero, span, kOneDay};
    if (unit == DTK_YEAR && isAge(span)) return Rounding{TowardsZero, span, MONTHS_PER_YEAR * kOneMonth};
  }
  if (list_length(arguments) != 1 || !pg::isBuiltIn(function) || !hasPositions(typeOf(argumentOf(node, 0))))
    return std::nullopt;
  const std::string_view name = pg::call(get_func_name, function);
  const Node* inner = argumentOf(node, 0);
  const bool to_integer = name == "int4" || name == "int8";
  if (to_integer || name == "numeric" || name == "float8") {
    if (const auto rounded = asRounding(inner)) return rounded;
  }
  if (to_integer || name == "round") return Rounding{Nearest, inner};
  if (name == "floor" || name == "trunc") return Rounding{name == "floor" ? Down : TowardsZero, inner};
  return name == "ceil" || name == "ceiling" ? std::optional(Rounding{Up, inner}) : std::nullopt;
}

// The values whose order among each other decides a test of ranges or OVERLAPS. Empty for any other node.
Nodes pointsOf(const Node* test) {
  const auto [function, arguments] = callIn(test);
  if (!OidIsValid(function) || !pg::isBuiltIn(function)) return {};
  const bool overlaps = std::string_view(pg::call(get_func_name, function)) == "overlaps";
  bool has_range = false;
  Nodes points;
  for (const auto* side : pg::each<Node>(arguments)) {
    const Oid type = baseTypeOf(side);
    const Oid maker = callIn(side).first;
    if (type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID) {
      points.push_back(side);
    } else if (type == INTERVALOID && overlaps && !points.empty()) {
      const Oid start = baseTypeOf(points.back());
      points.push_back(makeCall(start == TIMESTAMPOID ? F_TIMESTAMP_PL_INTERVAL : F_TIMESTAMPTZ_PL_INTERVAL,
                                start, pg::listOf(points.back(), side)));
    } else if (maker == F_TSTZRANGE_TIMESTAMPTZ_TIMESTAMPTZ || maker == F_TSRANGE_TIMESTAMP_TIMESTAMP ||
               ((maker == F_TSTZRANGE_TIMESTAMPTZ_TIMESTAMPTZ_TEXT ||
                 maker == F_TSRANGE_TIMESTAMP_TIMESTAMP_TEXT) &&
                !readsClockParameter(argumentOf(side, 2)))) {
      points.insert(points.end(), {argumentOf(side, 0), argumentOf(side, 1)});
    } else if (type == DATERANGEOID ||  // whose ends say by themselves which days are in it
               ((type == TSTZRANGEOID || type == TSRANGEOID) && !readsClockParameter(side))) {
      points.insert(points.end(), {makePosition(side), makePosition(side, true)});
    } else {
      return {};
    }
    has_range = has_range || pg::call(type_is_range, type);
  }
  return overlaps || has_range ? points : Nodes();
}

class BandFinder {
 public:
  explicit BandFinder(Expressions& expressions) : expressions_(expressions) {}

  // Each of these answers whether it has added all the bands that are needed.
  bool add(const Node* predicate) {
    pg::checkStackDepth();
    if (!readsClockParameter(predicate)) return true;
    if (!findChoice(predicate) && (addComparison(predicate) || (choice_ == nullptr && addOrder(predicate))))
      return bands.size() <= kMostBands;
    if (choice_ == nullptr || ++choices_ > kMostChoices) return false;
    const Node* choice = std::exchange(choice_, nullptr);
    return std::ranges::all_of(std::exchange(candidates_, {}), [&](const Node* candidate) {
      return add(pg::rewrite(predicate, [&](Node* node, int /*depth*/) {
        return node == choice ? pg::as<Node>(candidate) : nullptr;
      }));
    });
  }

  std::vector<Band> bands;

 private:
  [[nodiscard]] bool readsRow(const void* tree) const { return !expressions_.columnsOf({tree}).empty(); }

  // As in coalesce(ended, now()), where each row takes one of the candidates at all times.
  bool findChoice(const Node* predicate) {
    pg::walk(predicate, [&](Node* node, int /*depth*/) {
      if (choice_ != nullptr || IsA(node, SubLink) || !readsClockParameter(node)) return false;
      if ((!IsA(node, CoalesceExpr) && !IsA(node, CaseExpr)) || !readsRow(node)) return true;
      candidates_ =
          IsA(node, CaseExpr) ? branchesOf(pg::as<CaseExpr>(node)) : branchesOf(pg::as<CoalesceExpr>(node));
      choice_ = candidates_.empty() ? nullptr : node;
      return false;
    });
    return choice_ != nullptr;
  }

  static Nodes branchesOf(const CoalesceExpr* choice) {
    CoalesceExpr* others = pg::copy(choice);
    others->args = pg::call(list_delete_last, others->args);
    if (others->args == NIL || readsClockParameter(others)) return {};
    return {pg::as<Node>(llast(choice->args)), pg::as<Node>(others)};
  }

  // A branch that mixes the time with a row may be safe only under its condition.
  [[nodiscard]] Nodes branchesOf(const CaseExpr* choice) const {
    Nodes results{pg::as<Node>(choice->defresult)};
    for (const auto* when : pg::each<CaseWhen>(choice->args)) {
      if (readsClockParameter(choice->arg) || readsClockParameter(when->expr)) return {};
      results.push_back(pg::as<Node>(when->result));
    }
    const auto is_mixed = [&](const Node* result) { return readsClockParameter(result) && readsRow(result); };
    return std::ranges::any_of(results, is_mixed) ? Nodes() : results;
  }

  void addBand(const Band& band) {
    const auto is_same = [&](const Band& known) {
      return pg::call(equal, known.value, band.value) && pg::call(equal, known.bound, band.bound);
    };
    if (std::ranges::none_of(bands, is_same)) bands.push_back(band);
  }

  // The sign of left − right × unit. That of an extreme changes only when that of a candidate does.
  bool addDifference(const Node* left, const Node* right, double unit = 1, bool as_written = false) {
    LinearForm form(expressions_);
    if (!form.add(left, 1) || !form.add(right, -unit)) {
      std::tie(choice_, candidates_) = std::tie(form.extreme, form.candidates);
      return false;
    }
    const bool exact = as_written && choices_ == 0 && form.isPlain();
    if (form.readsTime()) addBand({form.value(exact), form.bound(exact), exact});
    return true;
  }

  bool addOrder(const Node* test) {
    const Nodes points = pointsOf(test);
    for (std::size_t first = 0; first < points.size(); ++first) {
      for (std::size_t second = 0; second < first; ++second) {
        if (!addDifference(points[first], points[second])) return false;
      }
    }
    return !points.empty();
  }

  bool addComparison(const Node* test) {
    const auto sides = expressions_.asComparison({test});
    const auto positions = sides ? positionsOfSides(sides->left.handle, sides->right.handle) : std::nullopt;
    if (!positions) return false;
    const Node* left = argumentOf(positions->first, 0);
    const Node* right = argumentOf(positions->second, 0);
    const bool commuted = !readsClockParameter(left);
    if (commuted) std::swap(left, right);
    if (readsClockParameter(right) || !readsRow(left)) return addDifference(left, right, 1, true);
    if (isAge(left)) return addAgeAgainst(left, right);
    if (const auto age = asSecondsOfAge(left, right)) return addAgeAgainst(age->first, age->second);
    const auto rounding = asRounding(left);
    if (!rounding) return addDifference(left, right, 1, true);

    const std::string_view op = pg::call(get_opname, pg::as<OpExpr>(test)->opno);
    const bool both = op == "=" || op == "<>";
    const bool reaches = (op == "<" || op == ">=") != commuted;
    return addRounded(*rounding, right, reaches) && (!both || addRounded(*rounding, right, !reaches));
  }

  // For the moment at which a rounded quantity reaches the limit, or else passes it.
  bool addRounded(const Rounding& rounding, const Node* limit, bool reaches) {
    using enum Rounding::Kind;
    const bool is_float = typeOf(limit) == FLOAT8OID || typeOf(limit) == FLOAT4OID;
    const Oid type = is_float ? FLOAT8OID : NUMERICOID;
    const Oid round =
        is_float ? (reaches ? F_CEIL_FLOAT8 : F_FLOOR_FLOAT8) : (reaches ? F_CEIL_NUMERIC : F_FLOOR_NUMERIC);
    const Node* whole = floatCall(
        F_FLOAT8PL, makePosition(makeCall(round, type, pg::listOf(makeCast(limit, type)))), reaches ? 0 : 1);
    const Node* threshold = floatCall(F_FLOAT8MI, whole,
                                      rounding.kind == Down      ? 0
                                      : rounding.kind == Nearest ? 0.5
                                                                 : 1);
    if (rounding.kind == TowardsZero)
      threshold =
          nodeOf(expressions_.choose({makeTest(">", whole, makeFloatConstant(0))}, {whole}, {threshold}));
    return isAge(rounding.quantity) ? addAge(rounding.quantity, threshold, rounding.unit, 0)
                                    : addDifference(rounding.quantity, threshold, rounding.unit);
  }

  // Count every month as 30 days. Then age(a, b) is a − b, but for a month that it borrows, which has its
  // true length and so adds or takes up to two days. It starts or stops borrowing when a − b is whole months.
  bool addAgeAgainst(const Node* age, const Node* limit) {
    const Node* months = makeCall(F_ROUND_FLOAT8, FLOAT8OID,
                                  pg::listOf(floatCall(F_FLOAT8DIV, makePosition(limit), kOneMonth)));
    return addAge(age, months, kOneMonth, 0) &&
           std::ranges::all_of(std::array{-2, -1, 0, 1, 2},
                               [&](int days) { return addAge(age, limit, 1, days); });
  }

  // That count jumps at the end of a month, and when clocks change. The band is then two days wider.
  bool addAge(const Node* age, const Node* limit, double unit, int days) {
    constexpr Timestamp kFirstNewYear = MIN_TIMESTAMP + 38 * USECS_PER_DAY;
    const Const* origin = pg::call(makeConst, TIMESTAMPOID, -1, InvalidOid, sizeof(Timestamp),
                                   TimestampGetDatum(kFirstNewYear), false, FLOAT8PASSBYVAL);
    const auto counted = [&](int position) {
      return makeCall(F_AGE_TIMESTAMP_TIMESTAMP, INTERVALOID,
                      pg::listOf(makeCast(argumentOf(age, position), TIMESTAMPOID), origin));
    };
    const int moving = readsClockParameter(argumentOf(age, 0)) ? 0 : 1;
    const Node* time = argumentOf(age, moving);
    LinearForm form(expressions_);
    if (readsRow(time) || readsClockParameter(argumentOf(age, 1 - moving)) || !form.addWhole(counted(0), 1) ||
        !form.addWhole(counted(1), -1) || !form.addWhole(limit, -unit))
      return false;

    const Node* date = makeCast(time, DATEOID);
    List* jumps = pg::listOf(makeDiffer(date, expressions_.atPreviousTime({date}).handle));
    if (baseTypeOf(time) == TIMESTAMPTZOID) {
      const Node* offset =
          makeCall(F_TIMESTAMP_MI, INTERVALOID, pg::listOf(makeCast(time, TIMESTAMPOID), inUtc(time)));
      pg::append(jumps, makeDiffer(offset, expressions_.atPreviousTime({offset}).handle));
    }
    const algebra::Expr margin =
        expressions_.choose({makeOr(jumps)}, {makeFloatConstant(2 * kOneDay)}, {makeFloatConstant(0)});
    addBand(
        {form.value(false), floatCall(F_FLOAT8PL, form.bound(false), days * kOneDay), false, nodeOf(margin)});
    return true;
  }

  static Node* inUtc(const Node* time) {
    return makeCall(F_TIMEZONE_INTERVAL_TIMESTAMPTZ, TIMESTAMPOID, pg::listOf(makeIntervalConstant(0), time));
  }

  Expressions& expressions_;
  const Node* choice_ = nullptr;  // a part of the predicate, to be tried as each of the candidates
  Nodes candidates_;
  int choices_ = 0;
};

}  // namespace

std::optional<std::vector<Band>> bandsOf(algebra::Expr predicate, Expressions& expressions) {
  BandFinder finder(expressions);
  return finder.add(nodeOf(predicate)) ? std::optional(std::move(finder.bands)) : std::nullopt;
}

Node* makeDiffer(const void* left, const void* right) {
  const auto image = [](const void* value) {
    return makeCall(pg::extensionFunction("row_image"), BYTEAOID, pg::listOf(value));
  };
  return makeTest("<>", image(left), image(right));
}

}  // namespace kept::query

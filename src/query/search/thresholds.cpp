// The rows for which a comparison changes when its bounds do. `x > average` has one threshold of x, and
// `abs(x - average) > 3 * deviation` has two. Only a row between an old threshold and its new one can change.
#include <cmath>

#include "algebra/build.hpp"
#include "pg/values/builtins.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/search/sort_values.hpp"
#include "query/search/sums.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

constexpr double kShareLostInSolving = 1e-12;
// With operands between these and so few factors, no threshold overflows. Others make every row a candidate.
constexpr double kLargestOperand = 1e25;
constexpr double kSmallestFactor = 1e-25;
constexpr int kMostFactors = 3;

// Whether it is only arithmetic on these columns, and so is null only if one of them is.
bool isArithmeticOn(const Node* value, const algebra::ColumnSet& columns, const Expressions& expressions) {
  const auto is_other = [](Node* node, int /*depth*/) {
    if (IsA(node, Const)) return pg::as<Const>(node)->constisnull;
    if (IsA(node, FuncExpr))
      return pg::as<FuncExpr>(node)->funcformat == COERCE_EXPLICIT_CALL ||
             pg::as<FuncExpr>(node)->funcformat == COERCE_SQL_SYNTAX ||
             !pg::isBuiltIn(pg::as<FuncExpr>(node)->funcid) ||
             !hasPositions(typeOf(linitial(pg::as<FuncExpr>(node)->args)));
    if (!IsA(node, OpExpr)) return !IsA(node, Var) && !IsA(node, List);
    const Oid op = pg::as<OpExpr>(node)->opno;
    const std::string name = pg::call(get_opname, op);
    return !pg::isBuiltIn(op) || !hasPositions(typeOf(node)) ||
           (name != "+" && name != "-" && name != "*" && name != "/");
  };
  return algebra::within(expressions.columnsOf({value}), columns) && !pg::contains(value, is_other);
}

Node* floatFunction(Oid function, const void* number) {
  return makeCall(function, FLOAT8OID, pg::listOf(number));
}

Node* sizeOf(const void* number) {
  return makeFloatCall(F_FLOAT8PL, floatFunction(F_FLOAT8ABS, number), makeFloatConstant(kSmallestFactor));
}

// Undoes the arithmetic around the rows' own value, from the outside in, and on the limit's position.
class Solution {
 public:
  Solution(const algebra::Substitution& earlier, const algebra::ColumnSet& bounds, Expressions& expressions)
      : earlier_(earlier), bounds_(bounds), expressions_(expressions) {}

  bool solve(const Node* value, const Node* limit) {
    if (!addOperand(limit)) return false;
    thresholds_ = {makePosition(limit)};
    size_ = sizeOf(thresholds_.front());
    while (value != nullptr && algebra::intersects(expressions_.columnsOf({value}), bounds_))
      value = undo(value);
    own_ = value;
    return own_ != nullptr && factors_ <= kMostFactors && !expressions_.columnsOf({own_}).empty();
  }

  // For each threshold, the condition on the rows that it has passed and no earlier one has.
  [[nodiscard]] std::vector<List*> bands() const {
    const Node* larger = makeFloatCall(F_FLOAT8LARGER, size_, before(size_));
    const Node* slack = makeFloatCall(F_FLOAT8MUL, sizeOf(larger), makeFloatConstant(share_lost_));
    std::vector<List*> all;
    List* in_no_band = NIL;
    for (const Node* threshold : thresholds_) {
      const auto end = [&](Oid outer, Oid widen, double farthest) {
        return makeCase(makeAnd(is_regular_),
                        makeFloatCall(widen, makeFloatCall(outer, threshold, before(threshold)), slack),
                        makeFloatConstant(farthest));
      };
      List* band =
          pg::listOf(makeTest("<=", end(F_FLOAT8SMALLER, F_FLOAT8MI, -kHighestPosition), makePosition(own_)),
                     makeTest("<=", makePosition(own_), end(F_FLOAT8LARGER, F_FLOAT8PL, kHighestPosition)));
      all.push_back(pg::call(list_concat_copy, band, in_no_band));
      pg::append(in_no_band, makeBooleanTest(makeAnd(band), IS_NOT_TRUE));
    }
    return all;
  }

 private:
  [[nodiscard]] Node* before(const Node* value) const {
    return nodeOf(expressions_.substitute({value}, earlier_));
  }

  [[nodiscard]] bool readsRow(const void* value) const {
    return !algebra::within(expressions_.columnsOf({value}), bounds_);
  }

  void requireOfSize(const char* op, const Node* operand, double limit) {
    Node* test = makeTest(op, floatFunction(F_FLOAT8ABS, makePosition(operand)), makeFloatConstant(limit));
    pg::append(is_regular_, test);
    pg::append(is_regular_, before(test));
  }

  bool addOperand(const Node* operand) {
    if (!isArithmeticOn(operand, bounds_, expressions_)) return false;
    requireOfSize("<", operand, kLargestOperand);
    return true;
  }

  void apply(Oid function, const Node* number) {
    for (const Node*& threshold : thresholds_) threshold = makeFloatCall(function, threshold, number);
    size_ = function == F_FLOAT8MI ? makeFloatCall(F_FLOAT8PL, size_, sizeOf(number))
                                   : makeFloatCall(function, size_, floatFunction(F_FLOAT8ABS, number));
  }

  // These give the argument that reads the row, or null if they cannot.
  const Node* undo(const Node* value) {
    if (typeOf(value) == FLOAT4OID) share_lost_ += kShareLostInReals;
    if (const Sum terms = termsOf(value); !terms.empty()) return undoSum(terms);
    if (const Node* inner = argumentOfAbs(value); inner != nullptr && thresholds_.size() == 1) {
      thresholds_.push_back(floatFunction(F_FLOAT8UM, thresholds_.front()));
      return inner;
    }
    const List* arguments = callIn(value).second;
    if (arithmeticOf(value) == '*')
      return undoFactor(F_FLOAT8DIV, arguments, readsRow(linitial(arguments)) ? 0 : 1);
    return arithmeticOf(value) == '/' ? undoFactor(F_FLOAT8MUL, arguments, 0) : nullptr;
  }

  const Node* undoSum(const Sum& terms) {
    const auto own = std::ranges::find_if(terms, [&](const auto& term) { return readsRow(term.first); });
    if (own == terms.end()) return nullptr;
    for (auto term = terms.begin(); term != terms.end(); ++term) {
      if (term == own) continue;
      if (!addOperand(term->first)) return nullptr;
      apply(F_FLOAT8MI,
            makeFloatCall(F_FLOAT8MUL, makePosition(term->first), makeFloatConstant(term->second)));
    }
    factors_ += std::abs(own->second) != 1 ? 1 : 0;
    apply(F_FLOAT8DIV, makeFloatConstant(own->second));
    return own->first;
  }

  // A factor that changes its sign turns the comparison round.
  const Node* undoFactor(Oid inverse, const List* arguments, int own) {
    const auto* factor = pg::as<Node>(list_nth(arguments, 1 - own));
    if (!addOperand(factor)) return nullptr;
    requireOfSize(">", factor, kSmallestFactor);
    const Node* sign = floatFunction(F_SIGN_FLOAT8, makePosition(factor));
    pg::append(is_regular_, makeTest("=", sign, before(sign)));
    ++factors_;
    apply(inverse, makePosition(factor));
    return pg::as<Node>(list_nth(arguments, own));
  }

  const algebra::Substitution& earlier_;
  const algebra::ColumnSet& bounds_;
  Expressions& expressions_;
  const Node* own_ = nullptr;
  std::vector<const Node*> thresholds_;
  const Node* size_ = nullptr;  // of all that went into a threshold, for its rounding
  double share_lost_ = kShareLostInSolving;
  List* is_regular_ = NIL;
  int factors_ = 0;
};

}  // namespace

// An equality needs no shortcut: only the rows at either bound match.
algebra::Exprs Expressions::betweenBounds(algebra::Expr comparison, const algebra::Substitution& earlier) {
  const auto in_order = asInequality(comparison);  // which may be an extension's
  auto sides = in_order ? in_order->sides : asComparison(comparison);
  if (!sides || asEquality(comparison)) return {};
  algebra::ColumnSet bounds;
  for (const auto& entry : earlier) bounds.insert(entry.first);
  if (algebra::within(columnsOf(sides->left), bounds)) std::swap(sides->left, sides->right);
  const auto positions = positionsOfSides(sides->left.handle, sides->right.handle);

  std::vector<List*> bands{NIL};  // with no order that an index knows, all rows are in one
  if (algebra::intersects(columnsOf(sides->left), bounds)) {
    const auto value_of = [](const Node* position) {
      return pg::as<Node>(linitial(callIn(position).second));
    };
    Solution solution(earlier, bounds, *this);
    if (!positions || !solution.solve(value_of(positions->first), value_of(positions->second))) return {};
    bands = solution.bands();
  } else if (!isArithmeticOn(nodeOf(sides->right), bounds, *this)) {
    return {};
  } else if (positions) {
    bands = {pg::listOf(
        makeBetween(positions->first, positions->second, nodeOf(substitute({positions->second}, earlier))))};
  } else if (Node* band = makeBetweenValues(comparison.handle, sides->left.handle, sides->right.handle,
                                            substitute(sides->right, earlier).handle)) {
    bands = {pg::listOf(band)};
  }

  const algebra::Expr before = substitute(comparison, earlier);
  Node* differs = makeOr(pg::listOf(makeAnd(pg::listOf(comparison.handle, negate(before).handle)),
                                    makeAnd(pg::listOf(before.handle, negate(comparison).handle))));
  algebra::Exprs conditions;
  for (List* band : bands) conditions.push_back({makeAnd(pg::call(lcons, differs, band))});
  return conditions;
}

}  // namespace kept::query

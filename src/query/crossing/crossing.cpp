// Finds the rows for which a comparison with the time, or a value of it, has changed. For a comparison they
// lie in its bands: `now() - created < '30 days'` changes where `created` is between the old and the new time
// less 30 days. In `created > now() AT TIME ZONE zone`, the zone is a parameter, and each has a band.
#include "algebra/build.hpp"
#include "query/crossing/bands.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/time/clock.hpp"
#include "query/time/steps.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

constexpr double kRoundingSlack = 1e-12;  // of a sum of positions

// Whether any part that reads the time and no column has another value: current_date seldom has. The planner
// checks this once, and reads no row if it fails.
Node* anyPartMoved(algebra::Expr predicate, Expressions& expressions) {
  List* moves = NIL;
  pg::walk(predicate.handle, [&](Node* node, int depth) {
    if (!readsClockParameter(node)) return false;
    const auto is_open = [](Node* part, int /*depth*/) {
      return IsA(part, Var) || IsA(part, CaseTestExpr) || IsA(part, SubLink) ||
             (IsA(part, Param) && !isClockParameter(part));
    };
    const bool is_call = (IsA(node, FuncExpr) || IsA(node, OpExpr)) && !pg::contains(node, is_open) &&
                         (depth == 0 || stepOf(node));
    if (!is_call && !IsA(node, Param)) return true;
    pg::append(moves, makeDiffer(node, expressions.atPreviousTime({node}).handle));
    return false;
  });
  return makeOr(moves);
}

Node* isWithin(const Band& band, Node* bound, Node* old_bound) {
  if (band.margin == nullptr)
    return makeBetween(band.value, bound, old_bound, band.exact ? 0 : kRoundingSlack);
  return makeBetween(band.value,
                     makeFloatCall(F_FLOAT8MI, makeFloatCall(F_FLOAT8SMALLER, bound, old_bound), band.margin),
                     makeFloatCall(F_FLOAT8PL, makeFloatCall(F_FLOAT8LARGER, bound, old_bound), band.margin),
                     kRoundingSlack);
}

}  // namespace

algebra::Columns Expressions::timeParameters(algebra::Expr predicate) {
  algebra::ColumnSet columns;
  if (!isCondition(predicate)) {
    columns = columnsOf(predicate);
  } else if (const auto bands = bandsOf(predicate, *this)) {
    for (const Band& band : *bands) columns.merge(columnsOf({band.bound}));
  }
  return {columns.begin(), columns.end()};
}

algebra::Crossings Expressions::changedWithTime(algebra::Expr now, const algebra::Substitution& values) {
  if (!isCondition(now)) {
    const algebra::Expr value = substitute(now, values);
    const algebra::Expr differs{makeDiffer(value.handle, atPreviousTime(value).handle)};
    return {{}, differs, differs};
  }
  const algebra::Expr before = atPreviousTime(now);
  const Node* changed = makeDiffer(now.handle, before.handle);
  const Node* moved = anyPartMoved(now, *this);
  const auto bands = bandsOf(now, *this);
  if (!bands) return {{}, {makeAnd(pg::listOf(moved, changed))}, {moved}};

  algebra::Exprs ranges;
  List* in_no_band = NIL;
  List* anywhere = NIL;  // the seldom cases in which any row can change
  for (const Band& band : *bands) {
    const algebra::Expr bound = substitute({band.bound}, values);
    const algebra::Expr old_bound = atPreviousTime(bound);
    pg::append(anywhere, makeTest("<>", isNull(bound).handle, isNull(old_bound).handle));
    const Node* within = isWithin(band, nodeOf(bound), nodeOf(old_bound));
    if (band.exact && values.empty()) {  // in this form the user's own index can serve too
      const algebra::Expr entering{makeAnd(pg::listOf(moved, now.handle, negate(before).handle, within))};
      const algebra::Expr leaving{makeAnd(pg::listOf(moved, before.handle, negate(now).handle, within))};
      return {{entering, leaving}, {makeAnd(pg::listOf(makeOr(anywhere), changed))}, {makeOr(anywhere)}};
    }
    const bool reads_row = !columnsOf({band.value}).empty();
    if (!values.empty() || !reads_row)
      within = makeAnd(pg::listOf(makeDiffer(bound.handle, old_bound.handle), within));
    if (!reads_row && !band.exact) {
      pg::append(anywhere, within);
      continue;
    }
    ranges.push_back({makeAnd(pg::call(list_concat, pg::listOf(moved, within, changed), in_no_band))});
    pg::append(in_no_band, makeBooleanTest(makeAnd(pg::listOf(moved, within)), IS_NOT_TRUE));
  }
  const Node* seldom = anywhere != NIL ? makeOr(anywhere) : nodeOf(boolean(false));
  return {ranges, {makeAnd(pg::call(list_concat, pg::listOf(seldom, changed), in_no_band))}, {seldom}};
}

bool Expressions::isCondition(algebra::Expr predicate) const { return query::isCondition(nodeOf(predicate)); }

bool Expressions::movesInSteps(algebra::Expr predicate) const {
  return stepsIn(predicate.handle).has_value();
}

}  // namespace kept::query

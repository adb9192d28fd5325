// How far a window call looks from its row, and how one that counts from its partition's start goes on from a
// stored result.
#include <algorithm>
#include <cmath>

#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "query/aggregates/aggregate_calls.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_aggregate.h"
}

namespace kept::query {
namespace {

using algebra::Frame;

constexpr Frame kWholePartition{Frame::Resume::No, {.all = true}, {.all = true}};
// Adding months or days to a time does not keep its order: January 28 to 31 all become February 28.
constexpr double kCalendarSlack = 4.0 * USECS_PER_DAY;

struct WindowCall {
  WindowCall(algebra::Expr expr, algebra::Expr frames)
      : call(pg::as<WindowFunc>(expr.handle)),
        clause(
            pg::as<WindowClause>(list_nth(pg::as<List>(frames.handle), static_cast<int>(call->winref) - 1))),
        name(pg::isBuiltIn(call->winfnoid) ? pg::call(get_func_name, call->winfnoid) : "") {}

  [[nodiscard]] bool has(int options) const { return (clause->frameOptions & options) != 0; }
  [[nodiscard]] bool startsAtStart() const {
    return has(FRAMEOPTION_START_UNBOUNDED_PRECEDING) && !has(FRAMEOPTION_EXCLUSION);
  }
  [[nodiscard]] bool picksFromStart() const { return name == "first_value" || name == "nth_value"; }

  // By how many rows the frame's end follows the row, or its last peer.
  [[nodiscard]] std::optional<std::int64_t> endOffset() const {
    if (has(FRAMEOPTION_END_CURRENT_ROW)) return 0;
    const auto rows =
        has(FRAMEOPTION_ROWS) && has(FRAMEOPTION_END_OFFSET) ? integerIn(clause->endOffset) : std::nullopt;
    return rows && has(FRAMEOPTION_END_OFFSET_PRECEDING) ? -*rows : rows;
  }

  // A strict transition function with no initial value takes its first argument for its state.
  [[nodiscard]] bool resultIsState() const {
    if (name == "count" || name == "sum") return true;
    if (name.empty() && call->winfnoid == pg::extensionFunction("moments")) return true;
    if (name.empty() || !call->winagg || list_length(call->args) != 1) return false;
    const pg::CachedRow row(AGGFNOID, call->winfnoid);
    const auto* form = row.form<FormData_pg_aggregate>();
    return !OidIsValid(form->aggfinalfn) && !row.attribute(Anum_pg_aggregate_agginitval) &&
           pg::call(func_strict, form->aggtransfn) && typeOf(linitial(call->args)) == call->wintype;
  }

  [[nodiscard]] algebra::Expr asAggregate() const {
    auto* aggregate = pg::as<Aggref>(makeAggregate(call->winfnoid, call->wintype, nullptr));
    aggregate->aggstar = call->winstar;
    aggregate->aggcollid = call->wincollid;
    aggregate->inputcollid = call->inputcollid;
    aggregate->aggfilter = call->aggfilter;
    for (auto* argument : pg::each<Expr>(call->args)) {
      pg::appendOid(aggregate->aggargtypes, typeOf(argument));
      pg::append(aggregate->args,
                 pg::call(makeTargetEntry, argument, list_length(aggregate->args) + 1, nullptr, false));
    }
    return {aggregate};
  }

  // Answers whether the bound is at a known distance.
  bool addBound(const Node* offset, bool preceding, Frame& frame) const {
    const Const* constant = constantIn(offset);
    if (constant == nullptr) return false;
    algebra::Reach& reach = preceding ? frame.before : frame.after;
    if (!has(FRAMEOPTION_RANGE)) {
      std::int64_t& count = has(FRAMEOPTION_ROWS) ? reach.rows : reach.groups;
      count = std::max(count, integerIn(constant).value_or(0));
      return true;
    }
    double distance = positionOf(constant->constvalue, constant->consttype);
    if (const Interval* span = DatumGetIntervalP(constant->constvalue); constant->consttype == INTERVALOID) {
      const double slack = span->month != 0 ? kCalendarSlack : span->day != 0 ? USECS_PER_DAY : 0;
      distance = (std::abs(span->month * 31.0) + std::abs(span->day * 1.0)) * USECS_PER_DAY +
                 std::abs(static_cast<double>(span->time)) + slack;
      frame.before.distance = std::max(frame.before.distance, slack);
    }
    reach.distance = std::max(reach.distance, distance);
    return distance < kHighestPosition;
  }

  [[nodiscard]] Frame fromStart(Frame frame) const {
    if (name == "first_value" && !has(FRAMEOPTION_END_OFFSET_PRECEDING))
      return {.resume = Frame::Resume::ByArgument, .of_first_row = true};
    const auto end = endOffset();
    const auto nth = name == "nth_value" ? integerIn(lsecond(call->args)) : 1;
    if (name == "nth_value" && nth > 0 && has(FRAMEOPTION_END_UNBOUNDED_FOLLOWING))
      return {Frame::Resume::ByArgument, {.rows = *nth}, {.rows = *nth}};
    if (!end || !nth || (name != "last_value" && !picksFromStart() && !resultIsState()))
      return kWholePartition;
    if (name != "last_value") frame.resume = Frame::Resume::ByArgument;
    frame.before.rows = std::max<std::int64_t>(-*end, 0) + *nth;
    frame.after.rows = std::max<std::int64_t>(*end, 0);
    return frame;
  }

  [[nodiscard]] Frame ofFrame(bool sorted, bool measurable) const {
    if (name == "last_value" && has(FRAMEOPTION_END_UNBOUNDED_FOLLOWING) &&
        !has(FRAMEOPTION_EXCLUSION | FRAMEOPTION_START_OFFSET_FOLLOWING))
      return {.after = {.last_row = true}};
    Frame frame;
    if (!has(FRAMEOPTION_ROWS) || has(FRAMEOPTION_EXCLUDE_GROUP | FRAMEOPTION_EXCLUDE_TIES))
      frame.before.groups = frame.after.groups = 0;
    if (startsAtStart()) {
      frame = fromStart(frame);
    } else if (has(FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_END_UNBOUNDED_FOLLOWING) ||
               (has(FRAMEOPTION_RANGE) && has(FRAMEOPTION_START_OFFSET | FRAMEOPTION_END_OFFSET) &&
                !measurable) ||
               (has(FRAMEOPTION_START_OFFSET) &&
                !addBound(clause->startOffset, has(FRAMEOPTION_START_OFFSET_PRECEDING), frame)) ||
               (has(FRAMEOPTION_END_OFFSET) &&
                !addBound(clause->endOffset, has(FRAMEOPTION_END_OFFSET_PRECEDING), frame))) {
      return kWholePartition;
    }
    return frame.before.groups >= 0 && !sorted ? kWholePartition : frame;
  }

  const WindowFunc* call;
  const WindowClause* clause;
  std::string name;
};

}  // namespace

algebra::Expr Expressions::runningFrame() {
  constexpr int kUpToTheRow = FRAMEOPTION_NONDEFAULT | FRAMEOPTION_ROWS |
                              FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_END_CURRENT_ROW;
  return {pg::listOf(makeFrame(kUpToTheRow, 1))};
}

algebra::Expr Expressions::lead(algebra::Expr value, std::int64_t rows) {
  auto* call = pg::as<WindowFunc>(makeRankingCall(F_LEAD_ANYELEMENT_INT4));
  call->wintype = query::typeOf(value.handle);
  call->args = pg::listOf(value.handle, makeIntegerConstant(static_cast<int>(rows)));
  return {call};
}

std::optional<algebra::Expr> Expressions::asRunning(algebra::Expr aggregate) {
  const auto accumulation = accumulationOf(aggregate);
  const auto* given = pg::as<Aggref>(aggregate.handle);
  if (!accumulation || accumulation->kind == Accumulation::Kind::Float || given->aggdistinct != NIL ||
      given->aggorder != NIL)
    return std::nullopt;
  auto* call = pg::as<WindowFunc>(makeRankingCall(given->aggfnoid));
  call->wintype = given->aggtype;
  call->wincollid = given->aggcollid;
  call->inputcollid = given->inputcollid;
  call->aggfilter = given->aggfilter;
  call->winstar = given->aggstar;
  call->winagg = true;
  for (const auto* argument : pg::each<TargetEntry>(given->args)) pg::append(call->args, argument->expr);
  return WindowCall({call}, runningFrame()).resultIsState() ? std::optional(algebra::Expr{call})
                                                            : std::nullopt;
}

Frame Expressions::frameOf(algebra::Expr call, algebra::Expr frames, const algebra::Keys& order) {
  const WindowCall window(call, frames);
  const std::string& name = window.name;
  if (window.call->winagg || name.ends_with("_value")) {
    Frame frame =
        window.ofFrame(!order.empty(), !order.empty() && hasPositions(typeOf(order.front().column).type));
    frame.of_group = window.call->winagg && !accumulationOf(window.asAggregate());
    return frame;
  }
  if (name == "row_number" || name == "dense_rank") return {Frame::Resume::Number};
  if (name == "rank") return {Frame::Resume::Rank};
  if (name != "lag" && name != "lead") return kWholePartition;
  const auto offset = list_length(window.call->args) > 1 ? integerIn(lsecond(window.call->args)) : 1;
  if (!offset) return kWholePartition;
  Frame frame;
  ((name == "lag") == (*offset > 0) ? frame.before : frame.after).rows = std::abs(*offset);
  return frame;
}

// With no order, all rows are peers.
std::optional<algebra::Expr> Expressions::overPartition(algebra::Expr call, algebra::Expr frames,
                                                        const algebra::Keys& order) {
  const WindowCall window(call, frames);
  const bool whole = (window.startsAtStart() && window.has(FRAMEOPTION_END_UNBOUNDED_FOLLOWING)) ||
                     (order.empty() && window.has(FRAMEOPTION_RANGE) && !window.has(FRAMEOPTION_EXCLUSION));
  if (!whole || !window.call->winagg) return std::nullopt;
  const algebra::Expr aggregate = window.asAggregate();
  return accumulationOf(aggregate) ? std::optional(aggregate) : std::nullopt;
}

// The stored result takes the place of the arguments that it was made from.
algebra::Expr Expressions::resumed(algebra::Expr call, algebra::Expr frames, ColumnId place,
                                   ColumnId stored) {
  using algebra::Arithmetic;
  const WindowCall window(call, frames);
  WindowFunc* copy = pg::copy(window.call);
  if (window.picksFromStart()) {
    linitial(copy->args) = nodeOf(reference(stored));
    return {copy};
  }
  const algebra::Expr none = nullLike(stored);
  algebra::Expr value = copy->winstar ? boolean(true) : algebra::Expr{linitial(copy->args)};
  value = window.name == "count" ? choose(isNull(value), none, integer(1))
                                 : algebra::Expr{makeCast(value.handle, copy->wintype)};
  if (copy->aggfilter != nullptr) value = choose({std::exchange(copy->aggfilter, nullptr)}, value, none);

  const std::int64_t end = window.endOffset().value_or(0);
  const algebra::Expr carries =
      compute(Arithmetic::Equal, reference(place), integer(std::min<std::int64_t>(end, 0)));
  value = choose(compute(Arithmetic::Greater, reference(place), integer(end)), value,
                 choose(carries, reference(stored), none));
  copy->args = pg::listOf(value.handle);
  copy->winstar = false;
  const bool totals = window.name == "count" || window.name == "sum";
  if (!totals || (copy->wintype != INT8OID && copy->wintype != NUMERICOID)) return {copy};
  copy->winfnoid = std::exchange(copy->wintype, NUMERICOID) == INT8OID ? F_SUM_INT8 : F_SUM_NUMERIC;
  return {makeCast(copy, window.call->wintype)};
}

}  // namespace kept::query

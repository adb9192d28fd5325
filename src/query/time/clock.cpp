#include "query/time/clock.hpp"

#include "pg/handles.hpp"
#include "pg/scoped.hpp"
#include "query/expressions.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/time/time_words.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/parallel.h"
}

namespace kept::query {
namespace {

using Handle = algebra::Expr;

constexpr Timestamp kFirstTick = 2 * USECS_PER_DAY;  // a Monday's midnight

// PostgreSQL means this for a parallel worker that takes its leader's times, and asserts that it is one.
void setStartTimes(Timestamp transaction, Timestamp statement) noexcept {
  const pg::Scoped as_worker(ParallelWorkerNumber, 0);
  SetParallelStartTimestamps(transaction, statement);
}

Node* clockParameter(int number) {
  auto* parameter = KEPT_NODE(Param);
  parameter->paramkind = PARAM_EXTERN;
  parameter->paramid = number;
  parameter->paramtype = TIMESTAMPTZOID;
  parameter->paramtypmod = parameter->location = -1;
  return pg::as<Node>(parameter);
}

Node* timeNamed(TimeWord word, Node* now) {
  if (word == TimeWord::Now) return now;
  const int days = word == TimeWord::Tomorrow ? 1 : word == TimeWord::Yesterday ? -1 : 0;
  return makeCall(F_DATE_PLI, DATEOID, pg::listOf(makeCast(now, DATEOID), makeIntegerConstant(days)));
}

Node* withoutClockCalls(const void* tree);

Node* replaceClockCall(Node* node) {
  if (!isClockCall(node)) return nullptr;
  Node* now = clockParameter(kClockParameter);
  if (IsA(node, SQLValueFunction)) return makeCast(now, typeOf(node), pg::as<SQLValueFunction>(node)->typmod);
  if (const auto word = asTimeWordCast(node)) return makeCast(timeNamed(*word, now), typeOf(node));
  const auto* call = pg::as<FuncExpr>(node);
  if (call->args == NIL) return now;
  // age(x) counts from today's midnight.
  const bool zoned = call->funcid == F_AGE_TIMESTAMPTZ;
  Node* midnight = makeCast(makeCast(now, DATEOID), zoned ? TIMESTAMPTZOID : TIMESTAMPOID);
  return makeCall(zoned ? F_AGE_TIMESTAMPTZ_TIMESTAMPTZ : F_AGE_TIMESTAMP_TIMESTAMP, INTERVALOID,
                  pg::listOf(midnight, withoutClockCalls(linitial(call->args))));
}

Node* withoutClockCalls(const void* tree) {
  return pg::rewrite(tree, [](Node* node, int /*depth*/) { return replaceClockCall(node); });
}

}  // namespace

bool isClockCall(const Node* node) {
  if (IsA(node, SQLValueFunction)) return pg::as<SQLValueFunction>(node)->op < SVFOP_CURRENT_ROLE;
  if (!IsA(node, FuncExpr)) return asTimeWordCast(node).has_value();
  return isClockFunction(pg::as<FuncExpr>(node)->funcid);
}

Node* lastTickOf(Node* clock, Timestamp tick) {
  const Const* origin = pg::call(makeConst, TIMESTAMPTZOID, -1, InvalidOid, sizeof(Timestamp),
                                 TimestampTzGetDatum(kFirstTick), false, FLOAT8PASSBYVAL);
  return makeCall(F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ, TIMESTAMPTZOID,
                  pg::listOf(makeIntervalConstant(tick), clock, origin));
}

Node* lastTick(Timestamp tick) { return lastTickOf(clockParameter(kClockParameter), tick); }

void atLastTick(Timestamp now, Timestamp tick, FunctionRef<void()> work) {
  const Timestamp transaction = GetCurrentTransactionStartTimestamp();
  const Timestamp statement = GetCurrentStatementStartTimestamp();
  const pg::Finally restore([&] { setStartTimes(transaction, statement); });
  const Timestamp ticked = now - (now - kFirstTick) % tick;
  setStartTimes(ticked, ticked);
  work();
}

bool isClockFunction(Oid function) {
  return function == F_NOW || function == F_TRANSACTION_TIMESTAMP || function == F_STATEMENT_TIMESTAMP ||
         function == F_AGE_TIMESTAMPTZ || function == F_AGE_TIMESTAMP;
}

bool isCondition(const Node* node) {
  switch (nodeTag(node)) {
    case T_OpExpr:
    case T_DistinctExpr:
    case T_ScalarArrayOpExpr:
    case T_RowCompareExpr:
    case T_FuncExpr:
    case T_NullTest:
    case T_CaseExpr:
    case T_SubLink:
      return typeOf(node) == BOOLOID;
    default:
      return false;
  }
}

Query* withClockParameter(const Query* query) { return pg::as<Query>(withoutClockCalls(query)); }

bool isClockParameter(const Node* node) {
  return IsA(node, Param) && pg::as<Param>(node)->paramkind == PARAM_EXTERN;
}

bool readsClockParameter(const void* tree) {
  return pg::contains(tree, [](Node* node, int /*depth*/) { return isClockParameter(node); });
}

Handle Expressions::timePosition() { return {makePosition(clockParameter(kClockParameter))}; }

Handle Expressions::atPreviousTime(Handle predicate) {
  return {pg::rewrite(predicate.handle, [](Node* node, int /*depth*/) {
    return isClockParameter(node) ? clockParameter(kPreviousClockParameter) : nullptr;
  })};
}

}  // namespace kept::query

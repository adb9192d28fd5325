// A running total can go on from an earlier row's result, and an average or a variance cannot. So the totals
// that PostgreSQL keeps for them are the window's calls, and the result is computed from those as it would.
#include "query/aggregates/window_parts.hpp"

#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_aggregate.h"
#include "utils/array.h"
}

namespace kept::query {
namespace {

using algebra::Arithmetic;

constexpr int kWholeFrame = FRAMEOPTION_NONDEFAULT | FRAMEOPTION_ROWS | FRAMEOPTION_BETWEEN |
                            FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_END_UNBOUNDED_FOLLOWING;

std::string builtInName(const WindowFunc* call) {
  return pg::isBuiltIn(call->winfnoid) ? pg::call(get_func_name, call->winfnoid) : "";
}

bool isSpread(const std::string& name) { return name.starts_with("var") || name.starts_with("stddev"); }

class Parts {
 public:
  Parts(WindowFunc* call, Expressions& expressions, AddCall add)
      : call_(call), scalars_(expressions), add_(add) {}

  // The rows before the row's peers, among all others.
  algebra::Expr percentRank() {
    const algebra::Expr one = scalars_.integer(1);
    const algebra::Expr others = scalars_.compute(Arithmetic::Subtract, count(nullptr, kWholeFrame), one);
    WindowFunc* rank = part(F_RANK_, INT8OID, nullptr);
    rank->winagg = rank->winstar = false;
    return scalars_.choose(scalars_.compute(Arithmetic::Greater, others, scalars_.integer(0)),
                           share(scalars_.compute(Arithmetic::Subtract, add_(rank, 0), one), others),
                           {makeFloatConstant(0)});
  }

  // A rule may pair a new row with the count from before it came.
  algebra::Expr cumulativeShare() {
    const algebra::Expr so_far = count(nullptr, FRAMEOPTION_DEFAULTS);
    const algebra::Expr all = count(nullptr, kWholeFrame);
    return scalars_.choose(scalars_.compute(Arithmetic::Greater, all, scalars_.integer(0)),
                           share(so_far, all), {makeFloatConstant(0)});
  }

  // PostgreSQL starts an average's sum from zero, so that it is never -0.
  algebra::Expr average() {
    const Oid type = call_->wintype;
    const Oid adds = type == FLOAT8OID ? F_SUM_FLOAT8 : type == NUMERICOID ? F_SUM_NUMERIC : F_SUM_INTERVAL;
    const void* sum = add_(part(adds, type, makeCast(argument(), type)), 0).handle;
    if (type == FLOAT8OID) sum = makeCall(F_FLOAT8PL, type, pg::listOf(makeFloatConstant(0), sum));
    const Oid divides = type == FLOAT8OID ? F_FLOAT8DIV : type == NUMERICOID ? F_NUMERIC_DIV : F_INTERVAL_DIV;
    return {
        makeCall(divides, type,
                 pg::listOf(sum, makeCast(count(argument()).handle, type == NUMERICOID ? type : FLOAT8OID)))};
  }

  algebra::Expr exactSpread(const std::string& name) {
    const Node* value = makeCast(argument(), NUMERICOID);
    List* arguments = pg::listOf(count(value).handle);
    for (const Node* term :
         {value, pg::as<const Node>(makeCall(F_NUMERIC_MUL, NUMERICOID, pg::listOf(value, value)))})
      pg::append(arguments, add_(part(F_SUM_NUMERIC, NUMERICOID, term), 0).handle);
    pg::append(arguments, scalars_.boolean(!name.ends_with("_pop")).handle);
    pg::append(arguments, scalars_.boolean(name.starts_with("stddev")).handle);
    return {makeCall(pg::extensionFunction("spread"), NUMERICOID, arguments)};
  }

  algebra::Expr ofMoments(Oid final_function) {
    auto* values = KEPT_NODE(ArrayExpr);
    values->array_typeid = FLOAT8ARRAYOID;
    values->element_typeid = FLOAT8OID;
    values->location = -1;
    for (const Node* value : pg::each<Node>(call_->args))
      pg::append(values->elements, makeCast(value, FLOAT8OID));
    const algebra::Expr state = add_(part(pg::extensionFunction("moments"), FLOAT8ARRAYOID, values), 0);
    return {makeCall(final_function, FLOAT8OID, pg::listOf(state.handle))};
  }

  algebra::Expr countOfPairs() {
    return count(makeCase(scalars_.negate(scalars_.isNull({lsecond(call_->args)})).handle, argument()));
  }

 private:
  [[nodiscard]] const Node* argument() const { return pg::as<Node>(linitial(call_->args)); }

  WindowFunc* part(Oid function, Oid type, const void* value) {
    WindowFunc* part = pg::copy(call_);
    part->winfnoid = function;
    part->wintype = type;
    part->args = value != nullptr ? pg::listOf(value) : NIL;
    part->winstar = value == nullptr;
    part->winagg = true;
    return part;
  }

  algebra::Expr count(const void* value, int frame_options = 0) {
    return add_(part(value != nullptr ? F_COUNT_ANY : F_COUNT_, INT8OID, value), frame_options);
  }

  static algebra::Expr share(algebra::Expr some, algebra::Expr all) {
    return {makeCall(F_FLOAT8DIV, FLOAT8OID,
                     pg::listOf(makeCast(some.handle, FLOAT8OID), makeCast(all.handle, FLOAT8OID)))};
  }

  WindowFunc* call_;
  Expressions& scalars_;
  AddCall add_;
};

}  // namespace

algebra::Expr fromParts(WindowFunc* call, const WindowClause* frame, Expressions& expressions, AddCall add) {
  const std::string name = builtInName(call);
  Parts parts(call, expressions, add);
  if (name == "percent_rank") return parts.percentRank();
  if (name == "cume_dist") return parts.cumulativeShare();
  const auto has = [&](int options) { return (frame->frameOptions & options) != 0; };
  const bool runs =
      has(FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
      !has(FRAMEOPTION_END_UNBOUNDED_FOLLOWING | FRAMEOPTION_EXCLUSION) &&
      (has(FRAMEOPTION_ROWS) || (frame->orderClause != NIL && has(FRAMEOPTION_END_CURRENT_ROW)));
  if (name.empty() || !call->winagg || !runs) return add(call, 0);
  if (name == "avg") return parts.average();
  if (name == "regr_count") return parts.countOfPairs();
  if (isSpread(name) && call->wintype == NUMERICOID) return parts.exactSpread(name);
  const FormData_pg_aggregate form = *pg::CachedRow(AGGFNOID, call->winfnoid).form<FormData_pg_aggregate>();
  const bool has_moments = form.aggtransfn == F_FLOAT4_ACCUM || form.aggtransfn == F_FLOAT8_ACCUM ||
                           form.aggtransfn == F_FLOAT8_REGR_ACCUM;
  return has_moments ? parts.ofMoments(form.aggfinalfn) : add(call, 0);
}

// Floats are rounded in the order of their rows.
bool runsBackward(const WindowFunc* call, const WindowClause* frame) {
  const auto has = [&](int options) { return (frame->frameOptions & options) != 0; };
  if (frame->orderClause == NIL || !has(FRAMEOPTION_END_UNBOUNDED_FOLLOWING) ||
      has(FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_EXCLUSION) ||
      (has(FRAMEOPTION_START_OFFSET) && !has(FRAMEOPTION_ROWS)))
    return false;
  const std::string name = builtInName(call);
  if (name == "sum" || name == "avg" || isSpread(name))
    return call->wintype != FLOAT4OID && call->wintype != FLOAT8OID;
  return name == "count" || name == "min" || name == "max" || name == "every" || name.starts_with("bool_") ||
         name.starts_with("bit_");
}

void mirror(WindowClause* frame) {
  const int options = frame->frameOptions;
  const int end = (options & FRAMEOPTION_START_OFFSET_PRECEDING) != 0   ? FRAMEOPTION_END_OFFSET_FOLLOWING
                  : (options & FRAMEOPTION_START_OFFSET_FOLLOWING) != 0 ? FRAMEOPTION_END_OFFSET_PRECEDING
                                                                        : FRAMEOPTION_END_CURRENT_ROW;
  frame->frameOptions = (options & (FRAMEOPTION_ROWS | FRAMEOPTION_RANGE | FRAMEOPTION_GROUPS)) |
                        FRAMEOPTION_NONDEFAULT | FRAMEOPTION_BETWEEN | FRAMEOPTION_START_UNBOUNDED_PRECEDING |
                        end;
  std::swap(frame->startOffset, frame->endOffset);
}

}  // namespace kept::query

// The argument is a value or a pair, or else an earlier state to go on from.
KEPT_FUNCTION(kept_moments_step) {
  namespace pg = kept::pg;
  constexpr int kStateForEachValue = 3;
  Datum* values = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  if (!PG_ARGISNULL(1)) {
    pg::guard([&] {
      deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), FLOAT8OID, sizeof(float8), true, TYPALIGN_DOUBLE, &values,
                        &nulls, &count);
    });
  }
  if (count >= kStateForEachValue) return PG_GETARG_DATUM(1);
  if (count == 0 || nulls[0] || nulls[count - 1]) {
    fcinfo->isnull = PG_ARGISNULL(0);
    return PG_GETARG_DATUM(0);
  }
  return pg::guard([&] {
    Datum zeros[2 * kStateForEachValue] = {};
    const Datum state = !PG_ARGISNULL(0)
                            ? PG_GETARG_DATUM(0)
                            : PointerGetDatum(construct_array(zeros, count * kStateForEachValue, FLOAT8OID,
                                                              sizeof(float8), true, TYPALIGN_DOUBLE));
    return count == 1 ? DirectFunctionCall2(float8_accum, state, values[0])
                      : DirectFunctionCall3(float8_regr_accum, state, values[0], values[1]);
  });
}

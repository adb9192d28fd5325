// Each stored operator is computed again. Where the two differ, they are compared once more in just
// what SQL determines: by equality instead of by image, without the rows that a tie could exchange, and
// without the results that depend on the order of the input.
#include "api/verify/open_answers.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "delta/batch.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "pg/values/printing.hpp"
#include "query/aggregates/aggregate_calls.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

namespace kept::api {
namespace {

class AnswerCheck : delta::Batch {
  using Plan = algebra::Plan;
  using PlanPtr = algebra::PlanPtr;
  using Value = algebra::Expr;

 public:
  AnswerCheck(engine::Program& program, engine::Engine& engine)
      : Batch(*program.circuit(), engine), expressions_(program.expressions()) {}

  std::int64_t invalidRows(const Plan& node) {
    // What is stored above these, or the view, shows a fault.
    if (node.as<algebra::Recursion>()) return underivedRows(node);
    if (!node.as<algebra::Aggregate>() && !node.as<algebra::Window>() && !node.as<algebra::TopK>() &&
        !node.as<algebra::Opaque>())
      return 0;
    const PlanPtr stored = circuit.current(node);
    const PlanPtr computed = withExactFloats(circuit.computed(node));
    if (surplus(stored, computed) + surplus(computed, stored) == 0) return 0;
    const algebra::Exprs values = determinedValues(node);
    const PlanPtr stored_part = project(stored, values);
    const PlanPtr computed_part = project(computed, values);
    const std::int64_t invented =
        node.as<algebra::TopK>() ? surplus(stored, circuit.current(*node.input())) : 0;
    return invented + unequalRows(stored_part, computed_part) + distantFloats(node, stored, computed);
  }

  bool isOpen(const Plan& node) {
    if (const auto* op = node.as<algebra::TopK>())
      return hasTies(node, algebra::concat(op->partition, op->order));
    if (const auto* op = node.as<algebra::Window>())
      return hasTies(node, algebra::concat(op->partition, op->order));
    if (node.as<algebra::Counts>()) return false;
    const auto* op = node.as<algebra::Aggregate>();

    const auto has_several_images = [&](const algebra::Key& key) {
      return !store::isExact(key, expressions_.typeOf(key.column));
    };
    if (op == nullptr)
      return node.as<algebra::Opaque>() ||
             (node.as<algebra::WorkTable>() && std::ranges::any_of(groupKeys(node), has_several_images));
    for (std::size_t i = 0; i < op->calls.size(); ++i) {
      const auto accumulation = query::accumulationOf(op->calls[i]);
      const bool picks = accumulation && accumulation->kind >= query::Accumulation::Kind::Percentile;
      if (!accumulation || isFloatTotal(op->calls[i]) ||
          accumulation->kind == query::Accumulation::Kind::Mode ||
          (picks && has_several_images(scalars.groupingKey(node.columns[op->keys.size() + i]))))
        return true;
    }
    return std::ranges::any_of(op->keys, has_several_images);
  }

 private:
  void runOnce(const PlanPtr& query, delta::Sink sink) {
    engine.run(
        {}, {}, [&] { return query; }, sink);
  }

  static bool isFloatTotal(Value call) {
    const auto accumulation = query::accumulationOf(call);
    return accumulation && accumulation->kind == query::Accumulation::Kind::Float && isInexact(call);
  }

  // PostgreSQL's own results are rounded at every row, and can be far off where values cancel.
  PlanPtr withExactFloats(const PlanPtr& plan) {
    if (!plan->as<algebra::Totals>()) return plan;
    return std::make_shared<const Plan>(algebra::withExpressions(*plan, [&](Value value) {
      if (!isFloatTotal(value)) return value;
      const auto* call = pg::as<Aggref>(value.handle);
      const Const* function =
          pg::call(makeConst, OIDOID, -1, InvalidOid, 4, ObjectIdGetDatum(call->aggfnoid), false, true);
      auto* exact =
          pg::as<Aggref>(query::makeAggregate(pg::extensionFunction("exact_total"), FLOAT8OID, function));
      for (const void* argument : {linitial(call->args), llast(call->args)}) {
        Node* number = query::makeCast(pg::as<TargetEntry>(argument)->expr, FLOAT8OID);
        pg::append(exact->args, pg::call(makeTargetEntry, pg::as<Expr>(number), list_length(exact->args) + 1,
                                         nullptr, false));
        pg::appendOid(exact->aggargtypes, FLOAT8OID);
      }
      return Value{query::makeCast(exact, call->aggtype)};
    }));
  }

  // A row's depth leads back to the first term, so rows that derive only each other are found too.
  std::int64_t underivedRows(const Plan& node) {
    const PlanPtr stored = circuit.current(*node.inputs[1]);
    const PlanPtr derived = rename(circuit.current(*node.input()), stored->columns);
    if (node.as<algebra::Recursion>()->all) return surplus(stored, derived) + surplus(derived, stored);
    const algebra::Keys keys = groupKeys(*node.inputs[1]);
    return surplus(stored, derived) +
           unequalRows(select(stored, columnsOf(keys)), algebra::distinct(derived, keys));
  }

  // The rows of `first` that `second` lacks.
  std::int64_t surplus(const PlanPtr& first, const PlanPtr& second) {
    const delta::ChangePtr difference = engine.newChange(first->columns);
    runOnce(once(first), *difference);
    runOnce(weighted(second, second->columns, scalars.integer(-1)), *difference);
    std::int64_t rows = 0;
    difference->forEach(
        [&](delta::Row /*row*/, delta::Weight weight) { rows += std::max<delta::Weight>(weight, 0); });
    return rows;
  }

  std::int64_t unequalRows(const PlanPtr& first, const PlanPtr& second) {
    const PlanPtr added = once(first);
    const algebra::Columns columns = newColumns(references(added->columns));
    const PlanPtr both = algebra::makePlan(
        algebra::UnionAll{}, {added, weighted(second, second->columns, scalars.integer(-1))}, columns);
    algebra::Aggregate totals{.calls = {scalars.sum(scalars.reference(columns.back()))}};
    for (std::size_t i = 0; i + 1 < columns.size(); ++i)
      totals.keys.push_back(scalars.groupingKey(columns[i]));
    const algebra::ColumnId total = scalars.newColumn(totals.calls.front());
    const PlanPtr groups =
        algebra::makePlan(totals, {both}, algebra::concat(algebra::columnsOf(totals.keys), {total}));
    std::int64_t rows = 0;
    runOnce(filter(select(groups, {total}), {scalars.negate(scalars.isNull(scalars.reference(total)))}),
            [&](delta::Row /*row*/, delta::Weight weight) { rows += std::abs(weight); });
    return rows;
  }

  // Sums of floats differ in their last digits with the order of addition.
  std::int64_t distantFloats(const Plan& node, const PlanPtr& stored, const PlanPtr& computed) {
    const auto* op = node.as<algebra::Aggregate>();
    const PlanPtr both = algebra::makePlan(algebra::UnionAll{}, {stored, computed}, node.columns);
    std::int64_t groups = 0;
    for (std::size_t i = 0; op != nullptr && i < op->calls.size(); ++i) {
      if (!isInexact(op->calls[i]) || node.as<algebra::Totals>()) continue;
      const void* value = scalars.reference(node.columns[op->keys.size() + i]).handle;
      const bool single = query::typeOf(value) == FLOAT4OID;
      if (single) value = query::makeCall(F_FLOAT8_FLOAT4, FLOAT8OID, pg::listOf(value));
      const algebra::Aggregate range{op->keys,
                                     {{query::makeAggregate(F_MIN_FLOAT8, FLOAT8OID, value)},
                                      {query::makeAggregate(F_MAX_FLOAT8, FLOAT8OID, value)}}};
      const algebra::Columns bounds = newColumns(range.calls);
      const PlanPtr ranges =
          algebra::makePlan(range, {both}, algebra::concat(algebra::columnsOf(op->keys), bounds));
      runOnce(once(select(ranges, bounds)), [&](delta::Row row, delta::Weight /*weight*/) {
        if (row.nulls[0]) return;
        const double low = DatumGetFloat8(row.values[0]);
        const double high = DatumGetFloat8(row.values[1]);
        groups +=
            high - low > (single ? 1e-2 : 1e-7) * std::max({std::abs(low), std::abs(high), 1.0}) ? 1 : 0;
      });
    }
    return groups;
  }

  bool hasTies(const Plan& node, const algebra::Keys& order) {
    algebra::Aggregate peers{.calls = {expressions_.countRows()}};
    const algebra::ColumnId count = scalars.newColumn(peers.calls.front());
    algebra::Columns columns;
    for (const algebra::Key& key : order) {
      if (std::ranges::count(columns, key.column) > 0) continue;
      columns.push_back(key.column);
      peers.keys.push_back(key);
    }
    const PlanPtr groups =
        algebra::makePlan(peers, {circuit.current(*node.input())}, algebra::concat(columns, {count}));
    bool ties = false;
    runOnce(select(groups, {count}),
            [&](delta::Row /*row*/, delta::Weight rows) { ties = ties || rows > 1; });
    return ties;
  }

  Value comparable(algebra::ColumnId column) {
    return OidIsValid(scalars.groupingKey(column).order) ? scalars.reference(column)
                                                         : scalars.image({column});
  }

  static bool isInexact(Value call) {
    const Oid type = query::typeOf(call.handle);
    return type == FLOAT4OID || type == FLOAT8OID;
  }

  // Whether an aggregate gives equal results for its rows in any order.
  static bool ignoresOrder(Oid function) {
    const std::string name = pg::call(get_func_name, function);
    return pg::isBuiltIn(function) && (name.find("agg") == std::string::npos || name.starts_with("range")) &&
           name != "any_value" && name != "mode";
  }

  // Whether an aggregate lists its rows, so that any order of them gives the same characters.
  static bool listsItsRows(const Aggref* call) {
    if (!IsA(call, Aggref) || !pg::isBuiltIn(call->aggfnoid)) return false;
    const std::string name = pg::call(get_func_name, call->aggfnoid);
    if (name == "string_agg") return IsA(pg::as<TargetEntry>(lsecond(call->args))->expr, Const);
    return name == "array_agg" || name == "json_agg" || name == "jsonb_agg";
  }

  Value openResult(const Aggref* call, algebra::ColumnId result) {
    const Value value = scalars.reference(result);
    if (!listsItsRows(call)) return scalars.isNull(value);
    return {query::makeCall(pg::extensionFunction("sorted_text"), BYTEAOID, pg::listOf(value.handle))};
  }

  void addAggregateResults(const Plan& node, const algebra::Aggregate& op, algebra::Exprs& values) {
    for (std::size_t i = 0; i < op.calls.size(); ++i) {
      const algebra::ColumnId result = node.columns[op.keys.size() + i];
      const auto* call = pg::as<Aggref>(op.calls[i].handle);
      const bool determined = (query::accumulationOf(op.calls[i]) &&
                               (node.as<algebra::Totals>() || !isFloatTotal(op.calls[i]))) ||
                              (IsA(call, Aggref) && ignoresOrder(call->aggfnoid) && !isInexact(op.calls[i]));
      values.push_back(determined ? comparable(result) : openResult(call, result));
    }
  }

  void addWindowResults(const Plan& node, const algebra::Window& op, algebra::Exprs& values) {
    const bool ties = hasTies(node, algebra::concat(op.partition, op.order));
    const algebra::Columns results = algebra::addedColumns(node);
    for (std::size_t i = 0; i < op.calls.size(); ++i) {
      const auto* call = pg::as<WindowFunc>(op.calls[i].handle);
      const auto* frame =
          pg::as<WindowClause>(list_nth(pg::as<List>(op.frame.handle), static_cast<int>(call->winref) - 1));
      const bool by_peers =
          call->winagg ? ignoresOrder(call->winfnoid) && (frame->frameOptions & FRAMEOPTION_ROWS) == 0
                       : call->winfnoid == F_RANK_ || call->winfnoid == F_DENSE_RANK_;
      if (!ties || (by_peers && !isInexact(op.calls[i]))) values.push_back(comparable(results[i]));
    }
  }

  algebra::Exprs determinedValues(const Plan& node) {
    algebra::Columns columns = node.columns;
    if (const auto* op = node.as<algebra::TopK>())
      columns = algebra::columnsOf(algebra::concat(op->partition, op->order));
    if (const auto* op = node.as<algebra::Aggregate>()) columns = algebra::columnsOf(op->keys);
    if (node.as<algebra::Window>()) columns = node.input()->columns;
    algebra::Exprs values{scalars.boolean(true)};
    for (const algebra::ColumnId column : columns) values.push_back(comparable(column));
    if (const auto* op = node.as<algebra::Aggregate>()) addAggregateResults(node, *op, values);
    if (const auto* op = node.as<algebra::Window>()) addWindowResults(node, *op, values);
    return values;
  }

  query::Expressions& expressions_;
};

}  // namespace

bool storesAnotherValidAnswer(engine::Program& program, engine::Engine& engine) {
  AnswerCheck check(program, engine);
  const auto nodes = algebra::nodesOf(program.circuit()->root());
  return std::ranges::any_of(nodes, [&](const algebra::Plan* node) { return check.isOpen(*node); }) &&
         std::ranges::all_of(nodes, [&](const algebra::Plan* node) { return check.invalidRows(*node) == 0; });
}

}  // namespace kept::api

KEPT_FUNCTION(kept_sorted_text) {
  const Oid type = kept::pg::call(get_fn_expr_argtype, fcinfo->flinfo, 0);
  std::string printed = kept::pg::printValue(type, PG_GETARG_DATUM(0));
  std::erase_if(printed,
                [](char letter) { return letter == ' ' || letter == '\n'; });  // json_agg lays out its list
  std::ranges::sort(printed);
  return PointerGetDatum(kept::pg::call(cstring_to_text, printed.c_str()));
}

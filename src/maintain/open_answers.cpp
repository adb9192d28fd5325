// Each stored operator is computed again. Where the two differ, they are compared once more in just
// what SQL determines: by equality instead of by image, without the rows that a tie could exchange, and
// without the results that depend on the order of the input.
#include "maintain/open_answers.hpp"

#include <algorithm>
#include <cstdlib>

#include "delta/batch.hpp"
#include "query/aggregate_calls.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {
namespace {

class AnswerCheck : delta::Batch {
  using Plan = algebra::Plan;
  using PlanPtr = algebra::PlanPtr;
  using Value = algebra::Expr;

 public:
  AnswerCheck(Program& program, Engine& engine)
      : Batch(*program.circuit(), engine), expressions_(program.expressions()) {}

  std::int64_t invalidRows(const Plan& node) {
    if (node.as<algebra::Materialize>()) return 0;  // what is stored above it, or the view, shows a fault
    const PlanPtr stored = circuit.current(node);
    const PlanPtr computed = circuit.computed(node);
    if (surplus(stored, computed) + surplus(computed, stored) == 0) return 0;
    const algebra::Exprs values = determinedValues(node);
    const PlanPtr stored_part = project(stored, values);
    const PlanPtr computed_part = project(computed, values);
    const std::int64_t invented =
        node.as<algebra::TopK>() ? surplus(stored, circuit.current(*node.input())) : 0;
    return invented + unequalRows(stored_part, computed_part);
  }

 private:
  void runOnce(const PlanPtr& query, delta::Sink sink) {
    engine.run(
        {nullptr, {}}, {}, [&] { return query; }, sink);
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

  bool hasTies(const Plan& node, const algebra::Window& window) {
    algebra::Aggregate peers{.calls = {expressions_.countRows()}};
    const algebra::ColumnId count = scalars.newColumn(peers.calls.front());
    algebra::Columns columns;
    for (const algebra::Key& key : algebra::concat(window.partition, window.order)) {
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
    return function < FirstNormalObjectId &&
           (name.find("agg") == std::string::npos || name.starts_with("range")) && name != "any_value" &&
           name != "mode";
  }

  void addAggregateResults(const Plan& node, const algebra::Aggregate& op, algebra::Exprs& values) {
    for (std::size_t i = 0; i < op.calls.size(); ++i) {
      const algebra::ColumnId result = node.columns[op.keys.size() + i];
      const auto* call = pg::as<Aggref>(op.calls[i].handle);
      const bool determined = query::accumulationOf(op.calls[i]) ||
                              (IsA(call, Aggref) && ignoresOrder(call->aggfnoid) && !isInexact(op.calls[i]));
      values.push_back(determined ? comparable(result) : scalars.isNull(scalars.reference(result)));
    }
  }

  void addWindowResults(const Plan& node, const algebra::Window& op, algebra::Exprs& values) {
    const bool ties = hasTies(node, op);
    const algebra::Columns results = algebra::addedColumns(node);
    for (std::size_t i = 0; i < op.calls.size(); ++i) {
      const auto* call = pg::as<WindowFunc>(op.calls[i].handle);
      const bool by_peers =
          call->winagg ? ignoresOrder(call->winfnoid) &&
                             (pg::as<WindowClause>(op.frame.handle)->frameOptions & FRAMEOPTION_ROWS) == 0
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

std::int64_t invalidStateRows(Program& program, Engine& engine) {
  AnswerCheck check(program, engine);
  std::int64_t rows = 0;
  for (const algebra::Plan* node : program.circuit()->states()) rows += check.invalidRows(*node);
  return rows;
}

}  // namespace kept::maintain

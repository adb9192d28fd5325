#include "engine/plan_cache.hpp"

#include "algebra/join_order.hpp"
#include "algebra/use_indexes.hpp"
#include "engine/program.hpp"
#include "query/lower.hpp"
#include "store/ordered/ordered_state.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {
namespace {

// For a change that concerns more rows of a table, reading that whole is faster than looking each row up.
std::size_t mostRowsToLookUp(int index, Program& program) {
  std::vector<Oid> relations;
  const delta::Circuit& circuit = *program.circuit();
  for (const algebra::Plan* node : algebra::nodesOf(circuit.current(*circuit.states().at(index)->input()))) {
    if (const auto state = algebra::stateReadBy(*node))
      relations.push_back(program.storage.states().at(*state));
    if (const auto* scan = node->as<algebra::Scan>()) {
      for (const Leaf& leaf : program.sourceOf(*scan).leaves) relations.push_back(leaf.relation);
    }
  }
  for (const Oid relation : relations) pg::call(LockRelationOid, relation, AccessShareLock);
  return static_cast<std::size_t>(std::max(1000.0, estimatedRows(relations) / 50));
}

}  // namespace

const std::shared_ptr<const RowFormat>& PlanCache::formatOf(const algebra::Columns& columns) {
  auto& format = formats_[columns];
  if (!format) format = std::make_shared<const RowFormat>(program_.expressions().typesOf(columns));
  return format;
}

RulePlan PlanCache::planOnce(delta::PlanBuilder build, const std::vector<std::size_t>& argument_rows,
                             query::Workload workload, std::size_t found_rows) {
  RulePlan result;
  for (const std::size_t rows : argument_rows) found_rows = std::max(found_rows, rows);
  const auto planning = doingSeldomWork();
  const std::size_t columns = program_.expressions().columnCount();
  algebra::PlanPtr plan = build();
  if (workload == query::Workload::Change) {
    const algebra::PlanPtr ordered = algebra::orderLargeJoins(plan, program_.expressions());
    if (ordered != plan) workload = query::Workload::OrderedChange;
    const auto worthwhile = [&](int state) {
      const std::size_t most = mostRowsToLookUp(state, program_);
      if (found_rows >= most) return false;
      if (result.most_rows == 0 || 2 * most < result.most_rows) result.most_rows = 2 * most;
      return true;
    };
    const auto rows_of = [&](const algebra::PlanPtr& rows) {
      return query::estimatedRows(planOnce([&] { return rows; }, {}, query::Workload::Whole).statement);
    };
    plan = algebra::useIndexes(ordered, program_.expressions(), worthwhile, rows_of);
  }
  if (result.most_rows > 0)
    result.format = std::make_shared<const RowFormat>(
        program_.expressions().typesOf({plan->columns.begin(), plan->columns.end() - 1}));
  const Storage& storage = program_.storage;
  const auto entries = [&](int state) {
    return store::OrderedState(storage.layoutOf(state), storage.relationsOf(state)).estimateEntries();
  };
  Query* lowered = query::lower(plan, program_.expressions(),
                                {storage.states(), {argument_rows.begin(), argument_rows.end()}, entries});
  program_.expressions().forgetColumnsAfter(columns);
  program_.watchFunctions([&] { result.statement = query::plan(lowered, workload); });
  return result;
}

RulePlan PlanCache::planOf(const delta::Step& step, const std::vector<std::size_t>& argument_rows,
                           delta::PlanBuilder build, std::size_t found_rows) {
  if (step.node == nullptr) return planOnce(build, argument_rows, query::Workload::Fill);
  std::pair key(step.node, step.variant);
  for (const std::size_t rows : argument_rows) key.second.push_back(query::sizeClass(rows));
  key.second.push_back(found_rows << 16U | step.variant.size());
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;

  const pg::Arena scratch("pg_kept planning");
  const pg::InContext in_scratch(scratch);
  const RulePlan plan = planOnce(
      build, argument_rows,
      step.node->as<algebra::Opaque>() ? query::Workload::Whole : query::Workload::Change, found_rows);
  const pg::InContext in_plans(plan_memory_);
  const RulePlan kept{pg::copy(plan.statement), plan.most_rows, plan.format};
  return plans_[key] = kept;
}

// No statistics tell that one changed row has a million matches, so a plan that looks rows up is tried, and
// given up when it finds many.
void PlanCache::run(const delta::Step& step, query::Inputs inputs,
                    const std::vector<std::size_t>& argument_rows, delta::PlanBuilder build,
                    delta::Sink sink) {
  for (std::size_t found = 0;;) {
    const RulePlan plan = planOf(step, argument_rows, build, found);
    std::optional<RowBag> held;
    if (plan.most_rows > 0) held.emplace(plan.format);
    const delta::Sink receiver = held ? delta::Sink(*held) : sink;
    inputs.most_rows = plan.most_rows;
    found = 0;
    program_.run(plan.statement, inputs, [&](delta::Row row, int columns) {
      ++found;
      receiver(row, DatumGetInt64(row.values[columns - 1]));
    });
    if (!held) return;
    if (found < plan.most_rows) return held->forEach(sink);
  }
}

const RowwiseQuery* PlanCache::rowwiseQueryOf(const delta::Step& step, delta::PlanBuilder build) {
  if (step.node == nullptr || !(step.node->as<algebra::Project>() || step.node->as<algebra::Filter>()))
    return nullptr;
  auto known = rowwise_queries_.find(step.node);
  if (known == rowwise_queries_.end()) {
    const PlannedStmt* statement = planOf(step, {1}, build).statement;
    const pg::InContext lasting(memory_);
    known = rowwise_queries_.emplace(step.node, RowwiseQuery::of(statement)).first;
  }
  return known->second ? &*known->second : nullptr;
}

double PlanCache::sourceRows() {
  if (!source_rows_) source_rows_ = estimatedRows(program_.leaves());
  return *source_rows_;
}

void PlanCache::noteChangedRows(std::size_t rows) {
  changed_rows_ += rows;
  if (changed_rows_ <= 2 * changed_rows_at_planning_ + 500) return;
  changed_rows_at_planning_ = changed_rows_;
  plans_.clear();
  plan_memory_.reset();
  source_rows_.reset();
  if (program_.circuit() != nullptr) program_.circuit()->forgetEstimates();
}

}  // namespace kept::engine

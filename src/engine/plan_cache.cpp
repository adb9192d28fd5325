#include "engine/plan_cache.hpp"

#include <bit>

#include "algebra/search.hpp"
#include "engine/program.hpp"
#include "query/lower.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {
namespace {

// Sizes within a factor of four share a plan.
std::uint64_t sizeClass(std::size_t rows) { return (std::bit_width(rows) + 1) / 2; }

// For a change that concerns much of a table, reading that whole is faster than looking each row up.
bool isWorthProbing(Oid state, const std::vector<std::size_t>& argument_rows) {
  const std::size_t changed = argument_rows.empty() ? 0 : std::ranges::max(argument_rows);
  if (changed < 1000) return true;
  pg::call(LockRelationOid, state, AccessShareLock);
  return 50.0 * static_cast<double>(changed) < estimatedRows({state});
}

}  // namespace

const std::shared_ptr<const RowFormat>& PlanCache::formatOf(const algebra::Columns& columns) {
  auto& format = formats_[columns];
  if (!format) format = std::make_shared<const RowFormat>(program_.expressions().typesOf(columns));
  return format;
}

PlannedStmt* PlanCache::planOnce(delta::PlanBuilder build, const std::vector<std::size_t>& argument_rows,
                                 query::Workload workload) {
  const pg::Scoped planning(planning_, true);
  const std::size_t columns = program_.expressions().columnCount();
  algebra::PlanPtr plan = build();
  if (workload == query::Workload::Change) {
    plan = algebra::useIndexes(plan, program_.expressions(), [&](int state) {
      return isWorthProbing(program_.storage.states().at(state), argument_rows);
    });
  }
  Query* lowered = query::lower(plan, program_.expressions(),
                                {program_.storage.states(), {argument_rows.begin(), argument_rows.end()}});
  program_.expressions().forgetColumnsAfter(columns);
  PlannedStmt* statement = nullptr;
  program_.watchFunctions([&] { statement = query::plan(lowered, workload); });
  return statement;
}

PlannedStmt* PlanCache::planOf(const delta::Step& step, const std::vector<std::size_t>& argument_rows,
                               delta::PlanBuilder build) {
  if (step.node == nullptr) return planOnce(build, argument_rows, query::Workload::Whole);
  std::pair key(step.node, step.variant);
  for (const std::size_t rows : argument_rows) key.second.push_back(sizeClass(rows));
  key.second.push_back(step.variant.size());
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;

  const pg::Arena scratch("pg_kept planning");
  const pg::InContext in_scratch(scratch);
  const PlannedStmt* statement =
      planOnce(build, argument_rows,
               step.node->as<algebra::Opaque>() ? query::Workload::Whole : query::Workload::Change);
  const pg::InContext in_plans(plan_memory_);
  PlannedStmt* kept = pg::copy(statement);
  return plans_[key] = kept;
}

const RowwiseQuery* PlanCache::rowwiseQueryOf(const delta::Step& step, delta::PlanBuilder build) {
  if (step.node == nullptr || !(step.node->as<algebra::Project>() || step.node->as<algebra::Filter>()))
    return nullptr;
  auto known = rowwise_queries_.find(step.node);
  if (known == rowwise_queries_.end()) {
    const PlannedStmt* statement = planOf(step, {1}, build);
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

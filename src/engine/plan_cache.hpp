// The plans of a compiled view's rules, and the formats of their rows.
#pragma once

#include <map>

#include "engine/rowwise_query.hpp"
#include "pg/memory.hpp"
#include "query/run.hpp"

namespace kept::engine {

class Program;

struct RulePlan {
  PlannedStmt* statement = nullptr;
  // Beyond so many rows of output, reading a table whole beats looking its rows up. Zero for no limit.
  std::size_t most_rows = 0;
  std::shared_ptr<const RowFormat> format{};  // of the output without its weight, if there is a limit
};

class PlanCache {
 public:
  explicit PlanCache(Program& program) : program_(program) {}

  const std::shared_ptr<const RowFormat>& formatOf(const algebra::Columns& columns);
  void run(const delta::Step& step, query::Inputs inputs, const std::vector<std::size_t>& argument_rows,
           delta::PlanBuilder build, delta::Sink sink);
  RulePlan planOnce(delta::PlanBuilder build, const std::vector<std::size_t>& argument_rows,
                    query::Workload workload, std::size_t found_rows = 0);
  // Null unless the step only filters and projects its one argument.
  const RowwiseQuery* rowwiseQueryOf(const delta::Step& step, delta::PlanBuilder build);

  // Plans are made anew as changes add up, since the sources may have outgrown them.
  void noteChangedRows(std::size_t rows);
  void clear() { plans_.clear(); }
  // Such as planning.
  [[nodiscard]] pg::Scoped<bool> doingSeldomWork() { return {in_seldom_work_, true}; }
  [[nodiscard]] bool isInSeldomWork() const { return in_seldom_work_; }
  double sourceRows();  // an estimate that is as old as the plans

 private:
  // For a query that is known to give at least `found_rows`.
  RulePlan planOf(const delta::Step& step, const std::vector<std::size_t>& argument_rows,
                  delta::PlanBuilder build, std::size_t found_rows = 0);

  Program& program_;
  pg::Arena memory_{"pg_kept row expressions"};
  pg::Arena plan_memory_{"pg_kept plans"};
  std::map<algebra::Columns, std::shared_ptr<const RowFormat>> formats_;
  std::map<std::pair<const algebra::Plan*, boost::container::small_vector<std::uint64_t, 4>>, RulePlan>
      plans_;
  std::map<const algebra::Plan*, std::optional<RowwiseQuery>> rowwise_queries_;
  bool in_seldom_work_ = false;
  std::optional<double> source_rows_;
  std::size_t changed_rows_ = 0;
  std::size_t changed_rows_at_planning_ = 0;
};

}  // namespace kept::engine

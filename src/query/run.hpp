// Plans and runs the queries of maintenance.
#pragma once

#include <bit>
#include <vector>

#include "delta/engine.hpp"
#include "pg/fwd.hpp"
#include "row/row_bag.hpp"

struct QueryEnvironment;

namespace kept::query {

enum class Workload {
  AsWritten,      // the user's own query, planned as REFRESH would
  Whole,          // reads entire sources
  Fill,           // likewise, and once: so it may have parallel workers
  Change,         // starts from a change, whose rows are mostly in memory
  OrderedChange,  // likewise, and its joins are nested outwards from the change
};

// Sizes within a factor of four share a plan.
inline std::uint64_t sizeClass(std::size_t size) { return (std::bit_width(size) + 1) / 2; }

// Scribbles on the query.
PlannedStmt* plan(Query* query, Workload workload);
double estimatedRows(const PlannedStmt* statement);

struct Inputs {
  std::vector<ArgumentRows> arguments{};
  Timestamp now = 0;
  Timestamp before = 0;
  std::size_t most_rows = 0;  // after which the query stops; zero for no limit
};

QueryEnvironment* environmentOf(const Inputs& inputs);

// Runs under the active snapshot. What `receive` allocates is freed after each row.
void run(PlannedStmt* statement, const Inputs& inputs, FunctionRef<void(delta::Row, int columns)> receive);

}  // namespace kept::query

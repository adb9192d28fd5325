// The passes that turn a translated plan into one in which every operator has a change rule.
// Each keeps the plan's rows and its output columns.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

// What a rule asks of an index on a table or state. Only the searches' operands read that leaf.
struct Lookup {
  const Plan* leaf = nullptr;
  Searches equal{};
  Searches range{};  // any of which would do
  bool needs_range = false;
  std::vector<std::pair<Expr, Key>> order{};
};

struct PrimaryKey {
  unsigned constraint = 0;  // none if there is no key
  std::vector<int> attributes{};
  Columns columns{};  // new ones, of their types
};

// What the passes ask of the database, and tell it.
class Catalog {
 public:
  virtual ~Catalog() = default;
  virtual bool isUnique(const PlanPtr& plan, const Columns& columns) = 0;
  virtual Columns keyOf(const PlanPtr& plan) = 0;  // empty if none is known
  virtual PrimaryKey primaryKeyOf(const Scan& scan) = 0;
  virtual bool isExact(const Key& key) = 0;  // values that it calls equal are stored alike
  virtual bool hasManyWriters() = 0;         // who each keep the view, side by side unless it has a join
  // The name of an index that serves. For a state it is made later, on the columns that are given back.
  virtual std::string indexFor(const Lookup& lookup, std::vector<std::size_t>& state_columns) = 0;
  virtual void noteFullRead(const char* construct) = 0;  // its rule reads all of an input for any change
};

inline constexpr const char* kWindowOfEveryRow = "a window function whose result rests on every row";

// All of the passes below, in their order.
PlanPtr prepareForMaintenance(const PlanPtr& plan, Scalars& scalars, Catalog& catalog);

// INTERSECT, EXCEPT, full joins and OFFSET, in terms of other operators.
PlanPtr expandCompounds(const PlanPtr& plan, Scalars& scalars);
// Moves a subquery whose result a join compares to the one input that it reads.
PlanPtr placeSubqueries(const PlanPtr& plan, Scalars& scalars, Catalog& catalog);
struct ChainLimits {
  std::size_t longest = 64;  // correlated subqueries in a row that are left as they are
  std::size_t block = 16;
};
// Cuts a long chain of subqueries into blocks.
PlanPtr cutLongChains(const PlanPtr& plan, Scalars& scalars, ChainLimits limits = {});
// Removes lateral joins.
PlanPtr decorrelate(const PlanPtr& plan, Scalars& scalars);
// Stores the columns that would make an expression large if they were written out in it.
PlanPtr limitExpressions(const PlanPtr& plan, Scalars& scalars);
// Under a DISTINCT of what is the same throughout a window's partitions, leaves one row of each.
PlanPtr reduceDistinctPartitions(const PlanPtr& plan, Scalars& scalars);
// Makes an aggregate over a window's whole partition a join with the partitions' totals. `of_every_row` gets
// the results that nearly any change alters for all rows.
PlanPtr joinPartitionTotals(const PlanPtr& plan, Scalars& scalars, ColumnSet& of_every_row);
// Makes each comparison with an aggregate's result a join of its own.
PlanPtr joinComparisons(const PlanPtr& plan, Scalars& scalars, Catalog& catalog,
                        const ColumnSet& of_every_row);
// Moves conditions towards the sources, and merges adjacent inner joins.
PlanPtr pushFilters(const PlanPtr& plan, Scalars& scalars);
// Makes a limit of an anti join that finds each group's first or last rows in one table.
PlanPtr limitSelfJoins(const PlanPtr& plan, Scalars& scalars);
// Under a limit or an extreme, joins each row only to the nearest of those that lie on one side of it.
PlanPtr joinNearestRows(const PlanPtr& plan, Scalars& scalars, Catalog& catalog);
// Likewise under a total of a table's own earlier rows, which the nearest row then carries.
PlanPtr joinRunningTotals(const PlanPtr& plan, Scalars& scalars, Catalog& catalog);
// Makes one join of nested inner joins whose conditions form a cycle.
PlanPtr mergeJoinCycles(const PlanPtr& plan, Scalars& scalars);
// Gives each outer, semi and anti join the input that tells it which rows have a match.
PlanPtr addMatchers(const PlanPtr& plan, Scalars& scalars, Catalog& catalog);
// Marks the aggregates that running totals can keep.
PlanPtr chooseAccumulators(const PlanPtr& plan, Scalars& scalars);
struct QueryLimits {
  std::size_t repeats = 4;  // of tables and states, in a subplan that is itself used more than once
  std::size_t joined = 32;  // relations in a join that is joined further
};
// Stores the subplans that would make the rules' queries large.
PlanPtr limitQueries(const PlanPtr& plan, const Scalars& scalars, QueryLimits limits = {});
// Stores the filtered rows that a join with no condition would otherwise search for at each change.
PlanPtr storeCrossJoinedRows(const PlanPtr& plan, Scalars& scalars, Catalog& catalog);
// Stores the inputs of joins that an index could not otherwise reach.
PlanPtr materializeJoinInputs(const PlanPtr& plan);

enum class Joins { KeepColumns, Narrow };
// Drops unused columns, so that a change to them vanishes as early as it can.
PlanPtr pruneColumns(const PlanPtr& plan, Scalars& scalars, Joins joins);

// Has rows stored in order for the operators that look for the next one.
PlanPtr addOrders(const PlanPtr& plan, Scalars& scalars, Catalog& catalog);

// Has one rank stored for all those that no condition tells apart.
PlanPtr capRanks(const PlanPtr& plan, Scalars& scalars);

// Finds or makes an index for each way in which a rule looks rows up.
PlanPtr addIndexes(const PlanPtr& plan, Scalars& scalars, Catalog& catalog);

}  // namespace kept::algebra

#include "algebra/passes/passes.hpp"

#include <utility>

#include "algebra/time/intervals.hpp"

namespace kept::algebra {
namespace {

PlanPtr withFewStates(const PlanPtr& plan) {
  const auto states =
      std::ranges::count_if(nodesOf(plan), [](const Plan* node) { return isStateful(*node); });
  static_assert(kMostStates == 512);
  if (std::cmp_greater(states, kMostStates)) throw NoOperator("more than 512 stored operators");
  return plan;
}

}  // namespace

PlanPtr prepareForMaintenance(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  PlanPtr result = expandCompounds(plan, scalars);
  result = placeSubqueries(result, scalars, catalog);
  result = cutLongChains(result, scalars);
  result = pruneColumns(result, scalars, Joins::KeepColumns);
  result = decorrelate(result, scalars);
  result = limitExpressions(result, scalars);
  result = reduceDistinctPartitions(result, scalars);
  ColumnSet of_every_row;
  result = joinPartitionTotals(result, scalars, of_every_row);
  result = joinComparisons(result, scalars, catalog, of_every_row);
  result = pushFilters(result, scalars);
  result = limitSelfJoins(result, scalars);
  result = joinNearestRows(result, scalars, catalog);
  result = joinRunningTotals(result, scalars, catalog);
  result = splitIntervals(result, scalars);
  result = mergeJoinCycles(result, scalars);
  result = addMatchers(result, scalars, catalog);
  result = chooseAccumulators(result, scalars);
  result = limitQueries(result, scalars);
  result = storeCrossJoinedRows(result, scalars, catalog);
  result = materializeJoinInputs(result);
  result = pruneColumns(result, scalars, Joins::Narrow);
  result = withFewStates(addOrders(withFewStates(result), scalars, catalog));
  result = capRanks(result, scalars);
  return withFewStates(addIndexes(result, scalars, catalog));
}

}  // namespace kept::algebra

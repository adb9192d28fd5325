#include "algebra/passes/passes.hpp"

namespace kept::algebra {

PlanPtr prepareForMaintenance(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  PlanPtr result = expandCompounds(plan, scalars);
  result = pruneColumns(result, scalars, Joins::KeepColumns);
  result = decorrelate(result, scalars);
  result = pushFilters(result, scalars);
  result = addMatchers(result, scalars, catalog);
  result = chooseAccumulators(result, scalars);
  result = materializeJoinInputs(result);
  result = pruneColumns(result, scalars, Joins::Narrow);
  result = addOrders(result, scalars, catalog);
  return addIndexes(result, scalars, catalog);
}

}  // namespace kept::algebra

#include "algebra/passes/passes.hpp"

namespace kept::algebra {

PlanPtr prepareForMaintenance(const PlanPtr& plan, Scalars& scalars, IsUnique is_unique) {
  PlanPtr result = expandCompounds(plan, scalars);
  result = pruneColumns(result, scalars, Joins::KeepColumns);
  result = decorrelate(result, scalars);
  result = pushFilters(result, scalars);
  result = addMatchers(result, scalars, is_unique);
  result = chooseAccumulators(result, scalars);
  result = materializeJoinInputs(result);
  return pruneColumns(result, scalars, Joins::Narrow);
}

}  // namespace kept::algebra

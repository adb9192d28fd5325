// A stored copy takes its input's change as it is. Where the feed gives only the keys of a source's
// changed rows, the copy holds their old values and the source their new ones.
#include "delta/batch.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

ChangePtr changeOfMaterialized(const Plan& plan, Batch& batch) {
  const Columns key = columnsOf(groupKeys(plan));
  if (key.empty()) {
    const ChangePtr change = batch.changeOf(*plan.input());
    if (change) batch.stateOf(plan).apply(*change);
    return change;
  }

  const Plan* source = plan.input().get();
  while (source->as<Project>()) source = source->input().get();
  const Scan& whole = std::get<Scan>(source->op);
  if (!batch.engine.sourceChanged(whole)) return nullptr;
  Scan scan{whole.relation, whole.with_children};
  for (const ColumnId column : key)
    scan.attributes.push_back(whole.attributes[positionOf(source->columns, column)]);
  const ChangePtr keys = batch.engine.newChange(key);
  batch.engine.readSourceChange(scan, [&](Row row, Weight /*weight*/) { keys->add(row, 1); });
  return regroup(plan, keys, batch);
}

}  // namespace kept::delta

// In `x > (SELECT avg(y) ...)` a small change moves the bound from a to b. Joining −a and +b to the other
// inputs would yield most of their rows twice, only for those to cancel. So where the bound is compared
// and not otherwise used, just the rows between a and b are read.
#include "delta/joins/moved_bound.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

namespace {

bool isOneMove(Change& change) {
  bool plain = change.size() == 2;
  Weight total = 0;
  if (!plain) return false;
  change.forEach([&](Row row, Weight weight) {
    plain = plain && !row.nulls[0] && (weight == 1 || weight == -1);
    total += weight;
  });
  return plain && total == 0;
}

}  // namespace

bool joinMovedBound(const Plan& plan, std::size_t input, Change& change, Batch& batch, Sink sink) {
  const Columns& columns = plan.inputs[input]->columns;
  if (columns.size() != 1 || !alwaysOneRow(*plan.inputs[input]) ||
      intersects(setOf(plan.columns), setOf(columns)) || !isOneMove(change))
    return false;
  Scalars& scalars = batch.scalars;
  Exprs others = plan.as<Join>()->conditions;
  Exprs compared;
  std::erase_if(others, [&](Expr condition) {
    if (!scalars.columnsOf(condition).contains(columns[0])) return false;
    compared.push_back(condition);
    return true;
  });
  if (compared.size() != 1 || !scalars.betweenBounds(compared[0], columns[0], columns[0])) return false;

  const Changes bounds{batch.engine.newChange(columns), batch.engine.newChange(columns)};
  change.forEach([&](Row row, Weight weight) { bounds[weight > 0 ? 0 : 1]->add(row, 1); });
  const auto build = [&] {
    const Columns old_bound = batch.newColumns(batch.references(columns));
    Plans inputs{batch.argument(0, columns, true).plan, batch.argument(1, old_bound, true).plan};
    for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
      if (i != input) inputs.push_back(batch.current(plan.inputs[i]));
    }
    others.push_back(scalars.betweenBounds(compared[0], columns[0], old_bound[0]).value_or(Expr{}));
    return batch.weighted(join(Join::Kind::Inner, inputs, others), plan.columns,
                          scalars.choose(compared[0], scalars.integer(1), scalars.integer(-1)));
  };
  batch.engine.run({&plan, {2, input}}, bounds, build, sink);
  return true;
}

}  // namespace kept::delta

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

std::optional<MovedBound> MovedBound::of(Change& change, const Columns& columns, Exprs conditions,
                                         Batch& batch) {
  if (columns.size() != 1 || !isOneMove(change)) return std::nullopt;
  const ColumnId column = columns.front();
  Exprs compared;
  std::erase_if(conditions, [&](Expr condition) {
    if (!batch.scalars.columnsOf(condition).contains(column)) return false;
    compared.push_back(condition);
    return true;
  });
  if (compared.size() != 1 || !batch.scalars.betweenBounds(compared[0], column, column)) return std::nullopt;

  const Changes values{batch.engine.newChange(columns), batch.engine.newChange(columns)};
  change.forEach([&](Row row, Weight weight) { values[weight > 0 ? 0 : 1]->add(row, 1); });
  return MovedBound{column, compared[0], std::move(conditions), values};
}

PlanPtr MovedBound::between(const Plans& inputs, Batch& batch) const {
  const ColumnId old_column = batch.scalars.newColumn(batch.scalars.reference(column));
  const Plans both{batch.argument(0, {column}, true).plan, batch.argument(1, {old_column}, true).plan};
  const Expr differs = batch.scalars.betweenBounds(comparison, column, old_column).value_or(Expr{});
  return join(Join::Kind::Inner, concat(both, inputs), concat(others, {differs}));
}

}  // namespace kept::delta

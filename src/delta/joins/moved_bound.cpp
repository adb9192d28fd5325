#include "delta/joins/moved_bound.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

namespace {

constexpr std::uint64_t kPairingQuery = 100;  // apart from those of the joins' own rules

// Whether no two of the rows agree in these columns.
bool differIn(Change& rows, const Columns& columns, const Columns& keys, Batch& batch) {
  const ChangePtr counts = batch.engine.newChange(keys);
  Batch::copy(rows, columns, keys, Weigh::Same, *counts);
  bool single = true;
  counts->forEach([&](Row /*row*/, Weight weight) { single = single && weight == 1; });
  return single;
}

// Each row of argument 0, beside the bounds of the row of argument 1 that is the same in all else.
PlanPtr pairs(const Columns& columns, const Columns& keys, const Columns& bounds, Batch& batch) {
  Scalars& scalars = batch.scalars;
  const Columns old = batch.newColumns(batch.references(columns));
  PlanPtr added = batch.argument(0, columns).plan;
  PlanPtr removed = batch.argument(1, old).plan;
  const ColumnId image = batch.columnFor(added, scalars.image(keys));
  const ColumnId old_image =
      batch.columnFor(removed, scalars.substitute(scalars.image(keys), batch.renaming(columns, old)));
  Columns results = columns;
  for (const ColumnId bound : bounds) results.push_back(old[positionOf(columns, bound)]);
  return batch.weighted(
      join(Join::Kind::Inner, {added, removed}, {scalars.equalAs(scalars.imageKey(image), old_image)}),
      results, scalars.integer(1));
}

}  // namespace

std::string describeResults(const Plan& join, Scalars& scalars) {
  const bool inner = join.as<Join>()->kind == Join::Kind::Inner;
  ResultReads most = ResultReads::Matches;
  for (std::size_t i = inner ? 0 : 1; i < (inner ? join.inputs.size() : 2); ++i)
    most = std::max(most, resultReadsOf(join, i, scalars));
  if (most == ResultReads::Matches) return "";
  return std::string("; a new result of an aggregate reads ") +
         (most == ResultReads::All ? "all rows that it is joined to" : "the rows between it and the old one");
}

std::optional<MovedBound> MovedBound::of(const Plan& join, std::size_t input, const ChangePtr& change,
                                         Batch& batch) {
  const Columns& columns = join.inputs[input]->columns;
  if (change->size() < 2 || (columns.size() == 1 && change->size() > 2)) return std::nullopt;
  const auto bound = boundOf(join, input, batch.scalars);
  if (!bound) return std::nullopt;
  std::vector<std::size_t> positions;
  Columns keys = columns;
  for (const ColumnId column : bound->bounds) {
    positions.push_back(positionOf(columns, column));
    std::erase(keys, column);
  }

  const Changes sides{batch.engine.newChange(columns), batch.engine.newChange(columns)};
  change->forEach([&](Row row, Weight weight) {
    if (std::ranges::none_of(positions, [&](std::size_t position) { return row.nulls[position]; }))
      sides[weight > 0 ? 0 : 1]->add(row, std::abs(weight));
  });
  for (const ChangePtr& side : sides) {
    if (side->size() == 0 || !differIn(*side, columns, keys, batch)) return std::nullopt;
  }
  if (keys.empty()) return MovedBound{*bound, columns, sides, nullptr};

  // The last columns stand for the old bounds, which have the new ones' types.
  const ChangePtr moves = batch.engine.newChange(concat(columns, bound->bounds));
  const ChangePtr rest = batch.engine.newChange(columns);
  change->forEach(*rest);
  const auto receive = [&](Row row, Weight /*weight*/) {
    moves->add(row, 1);
    rest->add(row, -1);
    boost::container::small_vector<std::uintptr_t, 8> old(row.values, row.values + columns.size());
    for (std::size_t i = 0; i < positions.size(); ++i) old[positions[i]] = row.values[columns.size() + i];
    rest->add({old.data(), row.nulls}, 1);
  };
  batch.engine.run(
      {&join, {kPairingQuery, input}}, sides, [&] { return pairs(columns, keys, bound->bounds, batch); },
      receive);
  if (moves->size() == 0) return std::nullopt;
  return MovedBound{*bound, columns, {moves}, rest->size() > 0 ? rest : nullptr};
}

PlanPtr MovedBound::between(const Plans& inputs, Batch& batch) const {
  const Columns old = batch.newColumns(batch.references(bounds));
  const Plans both = moves.size() == 1
                         ? Plans{batch.argument(0, concat(columns, old)).plan}
                         : Plans{batch.argument(0, bounds, true).plan, batch.argument(1, old, true).plan};
  Plans bands;
  for (const Expr differs : batch.scalars.betweenBounds(comparison, batch.renaming(bounds, old)))
    bands.push_back(join(Join::Kind::Inner, concat(both, inputs), concat(others, {differs})));
  return bands.size() == 1 ? bands.front() : makePlan(UnionAll{}, bands, bands.front()->columns);
}

}  // namespace kept::delta

// No statistics tell how many rows a range finds, and where it finds most, comparing every pair is faster. So
// both ways are counted for a sample of the driver's rows, which costs about as much as reading the inputs.
#include "delta/joins/lookup_trial.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

constexpr std::int64_t kSampleRows = 32;
// The comparisons that take as long as a search, or as a row that it finds.
constexpr std::int64_t kPairsPerRowFound = 40;
constexpr std::int64_t kMostFoundPerRow = 4;

std::int64_t rowsOf(const PlanPtr& plan, const Changes& arguments, Batch& batch) {
  std::int64_t count = 0;
  const auto build = [&] {
    const Exprs calls{batch.scalars.countRows()};
    return batch.once(makePlan(Aggregate{.calls = calls, .scalar = true}, {plan}, batch.newColumns(calls)));
  };
  batch.engine.run({}, arguments, build,
                   [&](Row row, Weight /*weight*/) { count = static_cast<std::int64_t>(row.values[0]); });
  return count;
}

ChangePtr sampleOf(const PossibleLookup& lookup, std::int64_t rows, Batch& batch) {
  ChangePtr sample = batch.engine.newChange(lookup.read);
  const std::int64_t stride = rows / kSampleRows;
  std::int64_t position = 0;
  batch.engine.run(
      {}, {}, [&] { return batch.weighted(lookup.driver, lookup.read, batch.scalars.integer(1)); },
      [&](Row row, Weight /*weight*/) {
        if (position++ % stride == stride / 2) sample->add(row, 1);
      });
  return sample;
}

}  // namespace

bool lookupPays(const PossibleLookup& lookup, Batch& batch) {
  const std::int64_t targets = rowsOf(lookup.target, {}, batch);
  const std::int64_t drivers = targets > kPairsPerRowFound ? rowsOf(lookup.driver, {}, batch) : 0;
  if (drivers < 2 * kSampleRows) return false;

  const ChangePtr sample = sampleOf(lookup, drivers, batch);
  const auto sampled = static_cast<std::int64_t>(sample->size());
  const auto joined = [&](const PlanPtr& rows, const Exprs& conditions) {
    return makePlan(Join{Join::Kind::Inner, conditions}, {batch.argument(0, lookup.read).plan, rows}, {});
  };
  const std::int64_t pairs = lookup.equalities.empty()
                                 ? sampled * targets
                                 : rowsOf(joined(lookup.target, lookup.equalities), {sample}, batch);
  std::int64_t most = pairs / kPairsPerRowFound - sampled;
  // Another input may leave few of the target's rows to compare, so lookups must then take linear time.
  if (lookup.has_other_inputs)
    most = std::min(most, kMostFoundPerRow * (drivers + targets) * sampled / drivers);
  for (const Expr test : lookup.too_long) most -= sampled * rowsOf(filter(lookup.target, {test}), {}, batch);
  return most > 0 &&
         rowsOf(makePlan(TopK{.limit = most}, {joined(lookup.found, {})}, {}), {sample}, batch) < most;
}

}  // namespace kept::delta

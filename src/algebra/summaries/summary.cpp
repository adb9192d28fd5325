#include "algebra/summaries/summary.hpp"

namespace kept::algebra {
namespace {

// What joins two summaries, if a row finds its own of each in the same way.
std::optional<Exprs> sameGroups(const Summary& first, const Summary& second, Scalars& scalars) {
  if (first.links.size() != second.links.size()) return std::nullopt;
  const auto key_in = [&](const Summary& summary, Expr link) {
    return keysOf({.rows = summary.rows, .links = {link}}, scalars).front();
  };
  Exprs conditions;
  Exprs unpaired = second.links;
  for (const Expr link : first.links) {
    const ColumnId key = key_in(first, link);
    const auto twin = std::ranges::find_if(unpaired, [&](Expr other) {
      return scalars.same(scalars.substitute(other, {{key_in(second, other), scalars.reference(key)}}), link);
    });
    if (twin == unpaired.end() || !scalars.rejectsNulls(link, {key})) return std::nullopt;
    conditions.push_back(scalars.equalAs(scalars.groupingKey(key), key_in(second, *twin)));
    unpaired.erase(twin);
  }
  return conditions;
}

// A join's rule moves a group's bound only if that comes from an aggregate.
SummaryValues asOneAggregate(Summary summary, const Exprs& values, Builder& build) {
  Aggregate op;
  for (const ColumnId key : keysOf(summary, build.scalars)) op.keys.push_back(build.scalars.groupingKey(key));
  for (const Expr value : values) op.calls.push_back(build.scalars.anyOf(value));
  const Columns results = build.newColumns(op.calls);
  summary.rows = makePlan(op, {summary.rows}, concat(columnsOf(op.keys), results));
  summary.is_rebuilt = true;
  return {summary, build.references(results)};
}

}  // namespace

ColumnSet decidedBy(const std::vector<Summary>& summaries) {
  ColumnSet columns;
  for (const Summary& summary : summaries) {
    for (const auto& value : summary.values) columns.insert(value.first);
  }
  return columns;
}

Columns keysOf(const Summary& summary, Scalars& scalars) {
  Columns keys = summary.rows->columns;
  const ColumnSet linked = Builder(scalars).reads(summary.links);
  std::erase_if(keys, [&](ColumnId column) { return !linked.contains(column); });
  return keys;
}

bool sidesMayFail(Expr value, Scalars& scalars) {
  const auto sides = scalars.asComparison(value);
  return sides ? scalars.mayFail(sides->left) || scalars.mayFail(sides->right) : scalars.mayFail(value);
}

std::optional<SummaryValues> valuesOf(Exprs values, const std::vector<Summary>& parts, Scalars& scalars) {
  Builder build(scalars);
  if (parts.empty() || !within(build.reads(values), decidedBy(parts))) return std::nullopt;
  Summary all = parts.front();
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const auto conditions = sameGroups(parts.front(), parts[i], scalars);
    if (!conditions) return std::nullopt;
    all.rows = join(Join::Kind::Inner, {all.rows, parts[i].rows}, *conditions);
    all.values.insert(parts[i].values.begin(), parts[i].values.end());
  }
  values = build.substitute(values, all.values);
  // They are computed for every group, also for one that the query skips. For a missing group one is null.
  if (!all.links.empty() &&
      std::ranges::any_of(values, [&](Expr value) { return sidesMayFail(value, scalars); }))
    return std::nullopt;
  for (const Summary& part : parts) {
    const auto is_strict = [&](Expr value) { return scalars.rejectsNulls(value, setOf(part.rows->columns)); };
    if (part.padded && std::ranges::none_of(values, is_strict)) return std::nullopt;
  }
  return parts.size() > 1 && !all.links.empty() ? asOneAggregate(all, values, build)
                                                : SummaryValues{all, values};
}

}  // namespace kept::algebra

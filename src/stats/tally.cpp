#include "stats/tally.hpp"

#include "pg/names.hpp"

#include "pg/postgres.hpp"

namespace kept::stats {
namespace {

constexpr std::size_t kMostRanges = 64;

}  // namespace

Tally::Tally(const Layout& layout) : layout_(layout), memory_(CurrentMemoryContext), values_(layout) {
  targets_[kOnlyTarget].fields.resize(layout.fields.size());
}

Tally::Target& Tally::add(Row row, Weight weight) {
  Target& target = layout_.partitioned() ? targets_[values_.targetOf(row)] : targets_.begin()->second;
  target.rows += weight;
  target.fields.resize(layout_.fields.size());
  const Row values = values_.all(row);
  const pg::InContext in_row(values_.rowMemory());
  pg::guard([&] {
    for (std::size_t i = 0; i < target.fields.size(); ++i) {
      if (values.nulls[i]) {
        target.fields[i].nulls += weight;
      } else if (weight < 0) {
        target.fields[i].removed_values -= weight;
      } else if (layout_.fields[i].order.exists()) {
        takeIn(target.fields[i], values.values[i], layout_.fields[i].order);
      }
    }
  });
  return target;
}

void Tally::place(Row row, std::uint32_t page) {
  const auto found = targets_.find(values_.targetOf(row));
  if (found != targets_.end()) place(found->second, page);
}

void Tally::place(Target& target, std::uint32_t page) {
  if (!target.pages.empty() && target.pages.back().last + 1 >= page) {
    target.pages.back().last = page;
    return;
  }
  target.pages.push_back({page, page});
  if (target.pages.size() > 8 * kMostRanges) compact(target.pages, kMostRanges);
}

void Tally::applyTo(TargetStatistics& stored, const Target& change) const {
  stored.fields.resize(layout_.fields.size());
  for (std::size_t i = 0; i < stored.fields.size(); ++i) {
    FieldStatistics& field = stored.fields[i];
    const Extremes& added = change.fields[i];
    const Order& order = layout_.fields[i].order;
    if (stored.rows - field.nulls == added.removed_values) {
      field.lower = added.any ? order.boundAt(added.least) : Bound{};
      field.upper = added.any ? order.boundAt(added.greatest) : Bound{};
    } else if (added.any) {
      order.widen(field.lower, added.least, -1);
      order.widen(field.upper, added.greatest, 1);
    }
    field.signature = layout_.fields[i].signature;
    field.nulls += added.nulls;
  }
  stored.rows += change.rows;
  stored.layout = layout_.signature;
  stored.pages.insert(stored.pages.end(), change.pages.begin(), change.pages.end());
  compact(stored.pages, kMostRanges);
}

// Runs under a guard, so the memory context is switched by hand.
void Tally::takeIn(Extremes& extremes, Datum value, const Order& order) const {
  const auto keepAs = [&](Datum& extreme) {
    MemoryContext previous = MemoryContextSwitchTo(memory_);
    if (extremes.any) order.format().free(extreme);
    extreme = order.format().copy(value);
    MemoryContextSwitchTo(previous);
  };
  const bool greatest = !extremes.any || order.compare(value, extremes.greatest) > 0;
  if (!extremes.any || (!greatest && order.compare(value, extremes.least) < 0)) keepAs(extremes.least);
  if (greatest) keepAs(extremes.greatest);
  extremes.any = true;
}

void Measurement::add(FunctionRef<void(Visitor)> scan) {
  const pg::AsRole owner(owner_, layout_->settings);
  const pg::Arena memory("pg_kept statistics");
  const pg::InContext in_memory(memory);
  Tally tally(*layout_);
  scan([&](Row row, Weight weight, std::uint32_t page) {
    Tally::Target& target = tally.add(row, weight);
    if (layout_->partitioned() && weight > 0) Tally::place(target, page);
  });
  for (const auto& [name, change] : tally.targets()) {
    tally.applyTo(statistics_[name], change);
    if (statistics_[name].rows == 0 && name != kOnlyTarget) statistics_.erase(name);
  }
}

Statistics measure(Oid view, const LayoutPtr& layout) {
  Measurement measurement(layout, pg::relationOwner(view));
  measurement.add([&](Measurement::Visitor visit) {
    scanRows(view, store::allPages(), [&](Row row, std::uint32_t page) { visit(row, 1, page); });
  });
  return measurement.statistics();
}

}  // namespace kept::stats

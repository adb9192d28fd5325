#include "stats/measurement.hpp"

#include "pg/names.hpp"
#include "stats/tally.hpp"

#include "pg/postgres.hpp"

namespace kept::stats {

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

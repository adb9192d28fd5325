#include "partitions/fields/statistics.hpp"

#include "partitions/fields/unstored.hpp"
#include "partitions/records.hpp"
#include "pg/names.hpp"
#include "store/written_pages.hpp"

#include "pg/postgres.hpp"

namespace kept::partitions {
namespace {

constexpr const char* kTargetLedger = "target_ledger";
constexpr std::size_t kMostRanges = 64;

std::string packStatistics(const TargetStatistics& target) {
  Packer record;
  record << target.refreshed_at << target.rows << target.layout << target.file
         << static_cast<std::uint32_t>(target.pages.size());
  for (const PageRange& range : target.pages) record << range.first << range.last;
  for (const FieldStatistics& field : target.fields) {
    record << field.signature << field.nulls << field.lower.value << field.lower.sort_key << field.upper.value
           << field.upper.sort_key;
  }
  return record.bytes();
}

TargetStatistics unpackStatistics(std::string_view bytes) {
  Unpacker record(bytes);
  TargetStatistics target;
  std::uint32_t ranges = 0;
  record >> target.refreshed_at >> target.rows >> target.layout >> target.file >> ranges;
  target.pages.resize(ranges);
  for (PageRange& range : target.pages) record >> range.first >> range.last;
  while (!record.done()) {
    FieldStatistics& field = target.fields.emplace_back();
    record >> field.signature >> field.nulls >> field.lower.value >> field.lower.sort_key >>
        field.upper.value >> field.upper.sort_key;
  }
  return target;
}

bool isOutdated(const TargetStatistics& head, Oid view, const Layout& layout) {
  return head.layout != layout.signature || (layout.partitioned() && head.file != fileOf(view));
}

bool onlyAppendsColumns(const Layout& before, const Layout& after) {
  const auto is_new_column = [&](const ResolvedField& each) {
    return std::cmp_greater(each.field.column(), before.columns.size());
  };
  const auto [left, added] = std::ranges::mismatch(before.fields, after.fields, {}, &ResolvedField::signature,
                                                   &ResolvedField::signature);
  return left == before.fields.end() && after.partition == before.partition &&
         after.settings == before.settings && std::all_of(added, after.fields.end(), is_new_column);
}

// What a write adds to and takes from each target.
class Tally {
 public:
  struct Extremes {
    std::int64_t nulls = 0;
    std::int64_t removed_values = 0;
    bool any = false;  // whether a value was added
    Datum least = 0;
    Datum greatest = 0;
  };
  struct Target {
    std::int64_t rows = 0;
    PageRanges pages{};
    std::vector<Extremes> fields{};
  };

  explicit Tally(const Layout& layout) : layout_(layout), values_(layout) {
    targets_[kOnlyTarget].fields.resize(layout.fields.size());
  }

  Target& add(Row row, store::Weight weight) {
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

  void place(Row row, std::uint32_t page) {
    const auto found = targets_.find(values_.targetOf(row));
    if (found != targets_.end()) place(found->second, page);
  }

  static void place(Target& target, std::uint32_t page) {
    if (!target.pages.empty() && target.pages.back().last + 1 >= page) {
      target.pages.back().last = page;
      return;
    }
    target.pages.push_back({page, page});
    if (target.pages.size() > 8 * kMostRanges) compact(target.pages, kMostRanges);
  }

  void applyTo(TargetStatistics& stored, const Target& change) const {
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

  [[nodiscard]] const std::unordered_map<std::string, Target>& targets() const { return targets_; }

 private:
  // Runs under a guard, so the memory context is switched by hand.
  void takeIn(Extremes& extremes, Datum value, const Order& order) const {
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

  const Layout& layout_;
  MemoryContext memory_ = CurrentMemoryContext;
  FieldValues values_;
  std::unordered_map<std::string, Target> targets_;
};

void updateTargets(Oid view, const Tally& tally, Records& ledger) {
  const Timestamp now = GetCurrentTimestamp();
  const Oid file = fileOf(view);
  for (const auto& target : tally.targets()) {
    if (target.first == kOnlyTarget) continue;
    TargetStatistics stored;
    ledger.update(view, target.first, [&](const std::optional<std::string>& record) {
      if (record) stored = unpackStatistics(*record);
      tally.applyTo(stored, target.second);
      stored.refreshed_at = now;
      stored.file = file;
      return stored.rows != 0 ? std::optional(packStatistics(stored)) : std::nullopt;
    });
    if (stored.rows == 0) ledger.erase(view, target.first);
  }
}

TargetStatistics measureOnlyTarget(Oid view, const Layout& layout) {
  const pg::AsRole owner(pg::relationOwner(view), layout.settings);
  const pg::Arena memory("pg_kept statistics");
  const pg::InContext in_memory(memory);
  Tally tally(layout);
  scanRows(view, store::allPages(), [&](Row row, std::uint32_t /*page*/) { tally.add(row, 1); });
  TargetStatistics measured{.refreshed_at = GetCurrentTimestamp(), .file = fileOf(view)};
  tally.applyTo(measured, tally.targets().at(kOnlyTarget));
  return measured;
}

}  // namespace

const FieldStatistics* TargetStatistics::of(const ResolvedField& field) const {
  const auto found = std::ranges::find(fields, field.signature, &FieldStatistics::signature);
  return found != fields.end() ? &*found : nullptr;
}

Oid fileOf(Oid relation) { return pg::CachedRow(RELOID, relation).form<FormData_pg_class>()->relfilenode; }

Statistics readStatistics(Oid view, SnapshotData* snapshot) {
  Statistics targets;
  Records(kTargetLedger, snapshot)
      .forEach(view, [&](Oid /*view*/, std::string_view name, std::string_view record) {
        targets.emplace(name, unpackStatistics(record));
      });
  return targets;
}

Statistics builtTargets(Oid view, const Layout& layout, SnapshotData* snapshot) {
  if (hasUnstoredStatistics(view)) return {{kOnlyTarget, measureOnlyTarget(view, layout)}};
  Statistics targets = readStatistics(view, snapshot);
  if (layout.partitioned()) targets.erase(kOnlyTarget);
  return targets;
}

PageRanges pagesOf(Oid view, const std::set<std::string>& targets) {
  const Records ledger(kTargetLedger);
  PageRanges pages;
  for (const std::string& name : targets) {
    if (const auto record = ledger.get(view, name))
      std::ranges::copy(unpackStatistics(*record).pages, std::back_inserter(pages));
  }
  compact(pages, pages.size());
  return pages;
}

void updateStatistics(Oid view, store::RowBag& change) {
  const std::set<std::uint32_t> pages = store::takeWrittenPages(view);
  const LayoutPtr layout = layoutOf(view);
  const pg::Arena memory("pg_kept statistics");
  const pg::InContext in_memory(memory);
  Tally tally(*layout);
  change.forEach([&](Row row, store::Weight weight) { tally.add(row, weight); });

  Records ledger(kTargetLedger);
  bool outdated = false;
  ledger.update(view, kOnlyTarget,
                [&](const std::optional<std::string>& record) -> std::optional<std::string> {
                  TargetStatistics head = record ? unpackStatistics(*record) : TargetStatistics{};
                  outdated = isOutdated(head, view, *layout);
                  if (outdated || layout->partitioned()) return std::nullopt;
                  tally.applyTo(head, tally.targets().at(kOnlyTarget));
                  head.refreshed_at = GetCurrentTimestamp();
                  return packStatistics(head);
                });
  if (outdated) {
    rebuildStatistics(view);
    std::set<std::string> written;
    for (const auto& entry : tally.targets()) {
      if (!layout->partitioned() || entry.first != kOnlyTarget) written.insert(entry.first);
    }
    return markRefreshed(view, written);
  }
  if (layout->partitioned()) {
    scanRows(view, store::rangesOf(pages), [&](Row row, std::uint32_t page) { tally.place(row, page); });
    updateTargets(view, tally, ledger);
  }
  pg::seeOwnWrites();
}

void rebuildStatistics(Oid view) {
  if (hasUnstoredStatistics(view)) return eraseStatistics(view);
  const LayoutPtr layout = layoutOf(view);
  const pg::Arena memory("pg_kept statistics");
  const pg::InContext in_memory(memory);
  Tally tally(*layout);
  scanRows(view, store::allPages(), [&](Row row, std::uint32_t page) {
    Tally::Target& target = tally.add(row, 1);
    if (layout->partitioned()) Tally::place(target, page);
  });

  Statistics before = readStatistics(view, nullptr);
  const Timestamp otherwise =
      before.contains(kOnlyTarget) ? before[kOnlyTarget].refreshed_at : GetCurrentTimestamp();
  eraseStatistics(view);
  Records ledger(kTargetLedger);
  for (const auto& [name, rows] : tally.targets()) {
    TargetStatistics stored{.refreshed_at = before.contains(name) ? before[name].refreshed_at : otherwise,
                            .file = fileOf(view)};
    tally.applyTo(stored, rows);
    ledger.put(view, name, packStatistics(stored));
  }
  pg::seeOwnWrites();
}

void rebuildOutdatedStatistics(Oid view) {
  const auto head = Records(kTargetLedger).get(view, kOnlyTarget);
  if (!head || isOutdated(unpackStatistics(*head), view, *layoutOf(view))) rebuildStatistics(view);
}

void extendStatistics(Oid view, const Layout& before) {
  const LayoutPtr layout = layoutOf(view);
  if (layout->signature == before.signature || !onlyAppendsColumns(before, *layout)) return;
  Records ledger(kTargetLedger);
  for (auto& [name, stored] : readStatistics(view, nullptr)) {
    if (stored.layout != before.signature) continue;
    while (stored.fields.size() < layout->fields.size())
      stored.fields.push_back({layout->fields[stored.fields.size()].signature, stored.rows});
    stored.layout = layout->signature;
    ledger.put(view, name, packStatistics(stored));
  }
  pg::call(CommandCounterIncrement);
}

void markRefreshed(Oid view, const std::set<std::string>& targets) {
  Records ledger(kTargetLedger);
  const Timestamp now = GetCurrentTimestamp();
  for (const std::string& name : targets) {
    ledger.update(view, name, [&](const std::optional<std::string>& record) -> std::optional<std::string> {
      if (!record) return std::nullopt;
      TargetStatistics stored = unpackStatistics(*record);
      stored.refreshed_at = now;
      return packStatistics(stored);
    });
  }
  pg::call(CommandCounterIncrement);
}

void eraseStatistics(Oid view) {
  Records(kTargetLedger).erase(view);
  pg::call(CommandCounterIncrement);
}

}  // namespace kept::partitions

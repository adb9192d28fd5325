#include "stats/statistics.hpp"

#include "catalog/tables/records.hpp"
#include "pg/names.hpp"
#include "stats/tally.hpp"
#include "store/written_pages.hpp"

#include "pg/postgres.hpp"

namespace kept::stats {
namespace {

constexpr const char* kTargetTable = "target_ledger";

std::string packStatistics(const TargetStatistics& target) {
  Packer record;
  record << target.refreshed_at << target.rows << target.layout << target.file
         << static_cast<std::uint32_t>(target.pages.size());
  for (const store::PageRange& range : target.pages) record << range.first << range.last;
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
  for (store::PageRange& range : target.pages) record >> range.first >> range.last;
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

void updateTargets(Oid view, const Tally& tally, catalog::Records& records) {
  const Timestamp now = GetCurrentTimestamp();
  const Oid file = fileOf(view);
  for (const auto& target : tally.targets()) {
    if (target.first == kOnlyTarget) continue;
    TargetStatistics stored;
    records.update(view, target.first, [&](const std::optional<std::string>& record) {
      if (record) stored = unpackStatistics(*record);
      tally.applyTo(stored, target.second);
      stored.refreshed_at = now;
      stored.file = file;
      return stored.rows != 0 ? std::optional(packStatistics(stored)) : std::nullopt;
    });
    if (stored.rows == 0) records.erase(view, target.first);
  }
}

}  // namespace

const FieldStatistics* TargetStatistics::of(const ResolvedField& field) const {
  const auto found = std::ranges::find(fields, field.signature, &FieldStatistics::signature);
  return found != fields.end() ? &*found : nullptr;
}

Oid fileOf(Oid relation) { return pg::CachedRow(RELOID, relation).form<FormData_pg_class>()->relfilenode; }

Statistics readStatistics(Oid view, SnapshotData* snapshot) {
  Statistics targets;
  catalog::Records(kTargetTable, snapshot)
      .forEach(view, [&](Oid /*view*/, std::string_view name, std::string_view record) {
        targets.emplace(name, unpackStatistics(record));
      });
  return targets;
}

Statistics builtTargets(Oid view, const Layout& layout, SnapshotData* snapshot) {
  if (hasUnstoredStatistics(view)) {
    Statistics measured = measure(view, layoutOf(view));
    measured[kOnlyTarget].refreshed_at = GetCurrentTimestamp();
    measured[kOnlyTarget].file = fileOf(view);
    return measured;
  }
  Statistics targets = readStatistics(view, snapshot);
  if (layout.partitioned()) targets.erase(kOnlyTarget);
  return targets;
}

store::PageRanges pagesOf(Oid view, const std::set<std::string>& targets) {
  const catalog::Records records(kTargetTable);
  store::PageRanges pages;
  for (const std::string& name : targets) {
    if (const auto record = records.get(view, name))
      std::ranges::copy(unpackStatistics(*record).pages, std::back_inserter(pages));
  }
  compact(pages, pages.size());
  return pages;
}

void updateStatistics(Oid view, RowBag& change) {
  const std::set<std::uint32_t> pages = store::takeWrittenPages(view);
  const LayoutPtr layout = layoutOf(view);
  const pg::Arena memory("pg_kept statistics");
  const pg::InContext in_memory(memory);
  Tally tally(*layout);
  change.forEach([&](Row row, Weight weight) { tally.add(row, weight); });

  catalog::Records records(kTargetTable);
  bool outdated = false;
  records.update(view, kOnlyTarget,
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
    updateTargets(view, tally, records);
  }
  pg::seeOwnWrites();
}

void storeStatistics(Oid view, const Statistics& measured) {
  Statistics before = readStatistics(view, nullptr);
  const Timestamp otherwise =
      before.contains(kOnlyTarget) ? before[kOnlyTarget].refreshed_at : GetCurrentTimestamp();
  eraseStatistics(view);
  catalog::Records records(kTargetTable);
  for (auto [name, target] : measured) {
    target.refreshed_at = before.contains(name) ? before[name].refreshed_at : otherwise;
    target.file = fileOf(view);
    records.put(view, name, packStatistics(target));
  }
  pg::seeOwnWrites();
}

void rebuildStatistics(Oid view) {
  hasUnstoredStatistics(view) ? eraseStatistics(view) : storeStatistics(view, measure(view, layoutOf(view)));
}

bool hasStatistics(Oid view, const Layout& layout) {
  const auto head = catalog::Records(kTargetTable).get(view, kOnlyTarget);
  return head && !isOutdated(unpackStatistics(*head), view, layout);
}

void rebuildOutdatedStatistics(Oid view) {
  if (!hasStatistics(view, *layoutOf(view))) rebuildStatistics(view);
}

void markRefreshed(Oid view, const std::set<std::string>& targets) {
  catalog::Records records(kTargetTable);
  const Timestamp now = GetCurrentTimestamp();
  for (const std::string& name : targets) {
    records.update(view, name, [&](const std::optional<std::string>& record) -> std::optional<std::string> {
      if (!record) return std::nullopt;
      TargetStatistics stored = unpackStatistics(*record);
      stored.refreshed_at = now;
      return packStatistics(stored);
    });
  }
  pg::call(CommandCounterIncrement);
}

void eraseStatistics(Oid view) {
  if (OidIsValid(catalog::systemTableOid(kTargetTable))) catalog::SystemTable(kTargetTable).erase(view);
}

bool hasUnstoredStatistics(const catalog::Declaration& declaration) {
  return declaration.maintain.isKeptByWriters() && declaration.fields.partition_by.empty();
}

bool hasUnstoredStatistics(Oid view) {
  const auto declaration = catalog::readDeclaration(view);
  return declaration && hasUnstoredStatistics(*declaration) && pg::isPopulated(view);
}

}  // namespace kept::stats

#include "partitions/statistics.hpp"

#include "partitions/records.hpp"
#include "partitions/unstored.hpp"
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

TargetStatistics measureOnlyTarget(Oid view, const Layout& layout) {
  const pg::AsRole owner(pg::relationOwner(view), layout.settings);
  const pg::Arena memory("pg_kept statistics");
  const pg::InContext in_memory(memory);
  Tally tally(layout);
  scanRows(view, {{0, MaxBlockNumber}}, [&](Row row, std::uint32_t /*page*/) { tally.add(row, 1); });
  TargetStatistics measured{.refreshed_at = GetCurrentTimestamp(), .file = fileOf(view)};
  tally.applyTo(measured, tally.targets().at(kOnlyTarget));
  return measured;
}

}  // namespace

void scanRows(Oid view, const PageRanges& ranges, FunctionRef<void(Row, std::uint32_t page)> visit) {
  const pg::OpenRelation relation(view, AccessShareLock);
  TupleTableSlot* slot = pg::call(table_slot_create, relation.get(), nullptr);
  const pg::Finally drop([&] { ExecDropSingleTupleTableSlot(slot); });
  for (const PageRange& range : ranges) {
    TableScanDesc scan = pg::guard([&] {
      ItemPointerData first;
      ItemPointerData last;
      ItemPointerSet(&first, range.first, FirstOffsetNumber);
      ItemPointerSet(&last, range.last, MaxOffsetNumber);
      return table_beginscan_tidrange(relation.get(), GetActiveSnapshot(), &first, &last);
    });
    const pg::Finally end([&] { table_endscan(scan); });
    const auto next = [&] {
      CHECK_FOR_INTERRUPTS();
      if (!table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot)) return false;
      slot_getallattrs(slot);
      return true;
    };
    while (pg::guard(next))
      visit({slot->tts_values, slot->tts_isnull}, ItemPointerGetBlockNumber(&slot->tts_tid));
  }
}

void compact(PageRanges& ranges, std::size_t most) {
  if (ranges.size() < 2) return;
  const auto join = [&](std::uint64_t widest_gap) {
    std::size_t kept = 0;
    for (const PageRange range : ranges) {
      if (range.first > ranges[kept].last + widest_gap + 1) ranges[++kept] = range;
      ranges[kept].last = std::max(ranges[kept].last, range.last);
    }
    ranges.resize(kept + 1);
  };
  std::ranges::sort(ranges, {}, &PageRange::first);
  for (std::uint64_t gap = 0; gap == 0 || ranges.size() > most; gap += gap / 2 + 1) join(gap);
}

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
  const std::vector<std::uint32_t> pages = store::takeWrittenPages(view);
  const LayoutPtr layout = layoutOf(view);
  const pg::Arena memory("pg_kept statistics");
  const pg::InContext in_memory(memory);
  Records ledger(kTargetLedger);
  const auto storedFor = [&](const std::string& name) {
    const auto record = ledger.get(view, name);
    return record ? unpackStatistics(*record) : TargetStatistics{};
  };
  const TargetStatistics head = storedFor(kOnlyTarget);
  if (isOutdated(head, view, *layout)) {
    rebuildStatistics(view);
    std::set<std::string> written;
    FieldValues values(*layout);
    change.forEach([&](Row row, store::Weight /*weight*/) { written.insert(values.targetOf(row)); });
    return markRefreshed(view, written);
  }

  Tally tally(*layout);
  change.forEach([&](Row row, store::Weight weight) { tally.add(row, weight); });
  if (layout->partitioned()) {
    PageRanges written;
    for (const std::uint32_t page : pages) written.push_back({page, page});
    compact(written, written.size());
    scanRows(view, written, [&](Row row, std::uint32_t page) { tally.place(row, page); });
  }
  const Timestamp now = GetCurrentTimestamp();
  for (const auto& [name, difference] : tally.targets()) {
    if (layout->partitioned() && name == kOnlyTarget) continue;
    TargetStatistics stored = layout->partitioned() ? storedFor(name) : head;
    tally.applyTo(stored, difference);
    stored.refreshed_at = now;
    stored.file = head.file;
    layout->partitioned() && stored.rows == 0 ? ledger.erase(view, name)
                                              : ledger.put(view, name, packStatistics(stored));
  }
  pg::seeOwnWrites();
}

void rebuildStatistics(Oid view) {
  if (hasUnstoredStatistics(view)) return eraseStatistics(view);
  const LayoutPtr layout = layoutOf(view);
  const pg::Arena memory("pg_kept statistics");
  const pg::InContext in_memory(memory);
  Tally tally(*layout);
  scanRows(view, {{0, MaxBlockNumber}}, [&](Row row, std::uint32_t page) {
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

void markRefreshed(Oid view, const std::set<std::string>& targets) {
  Records ledger(kTargetLedger);
  const Timestamp now = GetCurrentTimestamp();
  for (const std::string& name : targets) {
    const auto record = ledger.get(view, name);
    if (!record) continue;
    TargetStatistics stored = unpackStatistics(*record);
    stored.refreshed_at = now;
    ledger.put(view, name, packStatistics(stored));
  }
  pg::call(CommandCounterIncrement);
}

void eraseStatistics(Oid view) {
  Records(kTargetLedger).erase(view);
  pg::call(CommandCounterIncrement);
}

}  // namespace kept::partitions

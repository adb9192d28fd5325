#include "store/page_ranges.hpp"

#include "pg/handles.hpp"

#include "pg/postgres.hpp"

namespace kept::store {

PageRanges allPages() { return {{0, MaxBlockNumber}}; }

PageRanges rangesOf(const std::set<std::uint32_t>& pages) {
  PageRanges ranges;
  for (const std::uint32_t page : pages) ranges.push_back({page, page});
  compact(ranges, ranges.size());
  return ranges;
}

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

}  // namespace kept::store

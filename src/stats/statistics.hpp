// For each target: its rows' count, each field's bounds and nulls, and the pages that hold its rows.
//
// They are written in the transaction that writes the rows. So under any snapshot they cover the rows
// that this snapshot sees, provided that it sees the record of the target [], which every view has.
#pragma once

#include <map>
#include <set>

#include "row/row_bag.hpp"
#include "stats/fields/layout.hpp"
#include "store/page_ranges.hpp"

namespace kept::stats {

struct FieldStatistics {
  std::uint64_t signature = 0;
  std::int64_t nulls = 0;
  Bound lower{};  // both mean nothing while every value is null
  Bound upper{};
};

struct TargetStatistics {
  Timestamp refreshed_at = 0;
  std::int64_t rows = 0;
  std::uint64_t layout = 0;
  Oid file = 0;               // the view's file, in which
  store::PageRanges pages{};  // these hold all of the target's rows; kept only for a partitioned view
  std::vector<FieldStatistics> fields{};

  // Null if none were stored for the field as it is now.
  [[nodiscard]] const FieldStatistics* of(const ResolvedField& field) const;
};

using Statistics = std::map<std::string, TargetStatistics>;  // by the target's name

void addConsumer();  // so that they follow every write of a view

// Empty if the view has none. A partitioned view's [] has no rows.
Statistics readStatistics(Oid view, SnapshotData* snapshot);
// The same, without a partitioned view's [].
Statistics builtTargets(Oid view, const Layout& layout, SnapshotData* snapshot);
// Whether the stored ones are of these fields, and of the view's present file.
bool hasStatistics(Oid view, const Layout& layout);
store::PageRanges pagesOf(Oid view, const std::set<std::string>& targets);
Oid fileOf(Oid relation);

// Writers run as the view's owner, under its settings, and their active snapshot sees the rows.
void updateStatistics(Oid view, RowBag& change);
void storeStatistics(Oid view, const Statistics& measured);  // in place of those that it has
void rebuildStatistics(Oid view);
void rebuildOutdatedStatistics(Oid view);
void markRefreshed(Oid view, const std::set<std::string>& targets);
void eraseStatistics(Oid view);

// An immediate view with the one target [] stores no statistics, as all of its writers would have to take
// turns at that record. They are measured when they are asked for.
bool hasUnstoredStatistics(const catalog::Declaration& declaration);
// False for a view with no rows to measure.
bool hasUnstoredStatistics(Oid view);

}  // namespace kept::stats

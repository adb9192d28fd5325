// A removal and an addition that agree on the view's identity become one update, in place. All other
// removals go before any other addition. So no unique index ever sees a duplicate that the finished
// change would not have.
#include "store/view_rows.hpp"

#include "pg/process/activity.hpp"
#include "store/bulk_load.hpp"
#include "store/page_ranges.hpp"
#include "store/row_updates.hpp"

#include "pg/postgres.hpp"

namespace kept::store {

void forEachRowOf(Oid view, FunctionRef<void(Row)> visit) {
  scanRows(view, allPages(), [&](Row row, std::uint32_t /*page*/) { visit(row); });
}

ViewRows::ViewRows(Oid view, std::shared_ptr<const RowFormat> format, WalVisibility visibility)
    : format_(std::move(format)), table_(view, visibility) {}

std::int64_t ViewRows::retractAll(delta::Change& change) {
  std::int64_t count = 0;
  table_.scan([&](Row row, RowId /*id*/) {
    change.add(row, -1);
    pg::ActivityReport::countRow();
    return ++count > 0;
  });
  return count;
}

std::int64_t ViewRows::fill(delta::Producer rows, bool updated_in_place) {
  std::int64_t count = 0;
  if (updated_in_place) leaveRoomForUpdates(table_.relation());
  table_.load(std::nullopt, [&](Table::Insert insert) {
    rows([&](Row row, Weight weight) {
      for (; weight > 0; --weight, ++count) insert(row);
    });
  });
  pg::seeOwnWrites();
  return count;
}

// The locator's columns, and those that any unique index reads.
std::vector<std::size_t> ViewRows::identityColumns(const Locator& locator) const {
  const Bitmapset* unique = pg::guard([&] {
    Bitmapset* attributes = nullptr;
    for (const Oid oid : pg::each<Oid>(RelationGetIndexList(table_.relation()))) {
      Relation index = index_open(oid, AccessShareLock);
      for (int i = 0; index->rd_index->indisunique && i < index->rd_index->indnkeyatts; ++i) {
        attributes = bms_add_member(attributes,
                                    index->rd_index->indkey.values[i] - FirstLowInvalidHeapAttributeNumber);
      }
      if (index->rd_index->indisunique) {
        pull_varattnos(pg::as<Node>(RelationGetIndexExpressions(index)), 1, &attributes);
        pull_varattnos(pg::as<Node>(RelationGetIndexPredicate(index)), 1, &attributes);
      }
      index_close(index, NoLock);
    }
    return attributes;
  });
  std::vector<std::size_t> columns = format_->allColumns();
  std::erase_if(columns, [&](std::size_t column) {
    return !bms_is_member(static_cast<int>(column) + 1 - FirstLowInvalidHeapAttributeNumber, unique) &&
           std::count(locator.columns.begin(), locator.columns.end(), column) == 0;
  });
  return columns;
}

void ViewRows::findCopies(Row row, const Locator& locator, Table::Visitor visit) {
  const auto if_same = [&](Row stored, RowId id) {
    return !format_->same(stored, row, format_->allColumns()) || visit(stored, id);
  };
  if (!OidIsValid(locator.index)) return table_.lookup(InvalidOid, {}, 0, if_same);
  RowBuffer key(locator.hashed ? 1 : locator.columns.size());
  if (locator.hashed) {
    key.set(0, UInt64GetDatum(format_->hash(row, locator.columns)), false);
  } else {
    key.pick(row, locator.columns);
  }
  table_.lookup(locator.index, key.row(), static_cast<int>(key.values.size()), if_same);
}

std::int64_t ViewRows::apply(RowBag& change, const Locator& locator) {
  std::int64_t growth = 0;
  const auto for_copies = [&](Row row, Weight copies, FunctionRef<void(RowId)> write) {
    pg::checkForInterrupts();
    findCopies(row, locator, [&](Row /*stored*/, RowId id) {
      write(id);
      return --copies > 0;
    });
    if (copies > 0) raiseMissingRow(RelationGetRelid(table_.relation()));
  };
  const auto remove = [&](Row row, Weight copies) {
    for_copies(row, copies, [&](RowId id) { table_.erase(id); });
    growth -= copies;
  };
  const auto update = [&](Row before, Row after) {
    for_copies(before, 1, [&](RowId id) { table_.update(id, after); });
  };
  const auto add = [&](Row row, Weight copies) {
    for (growth += copies; copies > 0; --copies) {
      pg::checkForInterrupts();
      table_.insert(row);
    }
  };
  splitIntoWrites(change, identityColumns(locator), {remove, update, add});
  pg::seeOwnWrites();
  return growth;
}

}  // namespace kept::store

#include "replace/unseen_index.hpp"

#include "pg/names.hpp"
#include "store/locator.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/index.h"
#include "catalog/storage.h"
}

namespace kept::replace {

void UnseenIndex::fill(bool beside_writers) const {
  const pg::OpenRelation table(relation_, NoLock);
  const pg::OpenRelation index(index_, AccessExclusiveLock);
  IndexInfo* info = pg::call(BuildIndexInfo, index.get());
  info->ii_Concurrent = beside_writers;
  pg::call(index_build, table.get(), index.get(), info, false, false);
}

Oid UnseenIndex::build(FunctionRef<Oid()> define, std::optional<feed::WriteWatch>& watch) {
  watch.emplace(std::vector{relation_}, pg::call(GetTransactionSnapshot));
  {
    // PostgreSQL builds under the transaction's snapshot, which READ COMMITTED would take anew.
    const pg::Scoped<int> same_snapshot(XactIsoLevel, std::max(XactIsoLevel, XACT_REPEATABLE_READ));
    index_ = define();
    fill(true);
  }
  watch->step();
  follow(*watch);
  return index_;
}

void UnseenIndex::rebuild() const {
  pg::call(RelationTruncate, pg::OpenRelation(index_, AccessExclusiveLock).get(), 0);
  fill(false);
}

// The versions of a row that was updated in place share one entry, and are on one page.
void UnseenIndex::follow(const feed::WriteWatch& watch) {
  const pg::AsRole owner(pg::relationOwner(relation_));  // the comparison may be the owner's code
  const pg::OpenRelation table(relation_, NoLock);
  const pg::OpenRelation index(index_, NoLock);
  IndexInfo* info = pg::call(BuildIndexInfo, index.get());
  const std::vector<std::size_t> columns = store::columnsOfIndex(index_);
  ColumnTypes types;
  for (const std::size_t column : columns) types.push_back({TupleDescAttr(table->rd_att, column)->atttypid});
  const RowFormat format(types);
  RowBuffer key(columns.size());
  pg::Arena scratch("pg_kept index entries");

  std::uint32_t page = 0;
  std::map<std::uint16_t, std::string> removed;
  std::map<std::uint16_t, std::string> added;
  const auto endPage = [&] {
    for (const auto& [offset, image] : added) {
      if (const auto old = removed.find(offset); old != removed.end()) {
        misleads_ = misleads_ || old->second != image;
        continue;
      }
      const pg::InContext in_scratch(scratch);
      format.decode(image.data(), key);
      ItemPointerData place;
      ItemPointerSet(&place, page, offset);
      pg::call(index_insert, index.get(), key.values.data(), key.nulls.data(), &place, table.get(),
               UNIQUE_CHECK_NO, false, info);
    }
    scratch.reset();
    removed.clear();
    added.clear();
  };
  watch.forEachChange(relation_, [&](Row row, Weight weight, RowId id) {
    if (id.block != page) endPage();
    page = id.block;
    key.pick(row, columns);
    format.encode(key.row(), (weight > 0 ? added : removed)[id.offset]);
  });
  endPage();
}

}  // namespace kept::replace

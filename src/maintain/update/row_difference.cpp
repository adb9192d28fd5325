#include "maintain/update/row_difference.hpp"

#include "feed/decoder.hpp"
#include "pg/locks.hpp"
#include "pg/wal_pages.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {

RowDifference::RowDifference(Oid view, Oid wanted)
    : view_(view),
      wanted_(wanted),
      format_(std::make_shared<store::RowFormat>(store::typesOf(pg::OpenRelation(wanted, NoLock)->rd_att))),
      rows_(std::make_shared<store::RowBag>(format_)),
      last_(mark()) {
  add(view_, store::allPages(), last_, -1);
  add(wanted_, store::allPages(), last_, 1);
  // A bag still has a place for each row that has cancelled out.
  const auto compared = std::exchange(rows_, std::make_shared<store::RowBag>(format_));
  compared->forEach(*rows_);
}

RowDifference::Mark RowDifference::mark() const {
  const Lsn position = feed::insertPosition();
  for (const Oid relation : {view_, wanted_}) pg::outwaitLockers(relation, ShareLock);
  pg::call(CommandCounterIncrement);
  return {position, std::make_unique<pg::HeldSnapshot>(pg::call(GetLatestSnapshot))};
}

void RowDifference::add(Oid relation, const store::PageRanges& pages, const Mark& at, store::Weight weight) {
  const pg::UseSnapshot snapshot(at.snapshot->get());
  const auto width = static_cast<std::size_t>(pg::OpenRelation(relation, NoLock)->rd_att->natts);
  store::RowBuffer padded(format_->width());
  std::ranges::fill(padded.nulls, true);
  store::scanRows(relation, pages, [&](store::Row row, std::uint32_t /*page*/) {
    for (std::size_t i = 0; i < width; ++i) padded.set(i, row.values[i], row.nulls[i]);
    rows_->add(padded.row(), weight);
  });
}

void RowDifference::catchUp() {
  Mark next = mark();
  const Lsn end = feed::insertPosition();
  pg::call(XLogFlush, end);
  pg::PagesByRelation written;
  const auto unreadable = pg::trySubtransaction([&] {
    written = pg::pagesWrittenBetween({view_, wanted_}, last_.position, end);
  });
  if (unreadable && unreadable->transient()) throw pg::Error(*unreadable);

  for (const Oid relation : {view_, wanted_}) {
    const store::PageRanges pages = unreadable ? store::allPages() : store::rangesOf(written[relation]);
    const store::Weight weight = relation == wanted_ ? 1 : -1;
    add(relation, pages, last_, -weight);
    add(relation, pages, next, weight);
  }
  last_ = std::move(next);
}

}  // namespace kept::maintain

#include "maintain/update/row_difference.hpp"

#include "feed/decoder.hpp"
#include "pg/locks.hpp"
#include "pg/wal_pages.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {

RowDifference::RowDifference(Oid view, Oid wanted, std::shared_ptr<store::RowBag> rows,
                             partitions::Measurement* measurement)
    : views_(OidIsValid(wanted) ? std::vector{view, wanted} : std::vector{view}),
      rows_(std::move(rows)),
      measurement_(measurement),
      last_(mark()) {
  for (const Oid relation : views_) follow(relation, store::allPages(), nullptr, last_);
  // A bag still has a place for each row that has cancelled out.
  const auto compared = std::exchange(rows_, std::make_shared<store::RowBag>(rows_->format()));
  compared->forEach(*rows_);
}

RowDifference::Mark RowDifference::mark() const {
  const Lsn position = feed::insertPosition();
  for (const Oid relation : views_) pg::outwaitLockers(relation, ShareLock);
  pg::call(CommandCounterIncrement);
  return {position, std::make_unique<pg::HeldSnapshot>(pg::call(GetLatestSnapshot))};
}

void RowDifference::scan(Oid relation, const store::PageRanges& pages, const Mark& at, store::Weight weight,
                         partitions::Measurement::Visitor visit) const {
  const pg::UseSnapshot snapshot(at.snapshot->get());
  const auto width = static_cast<std::size_t>(pg::OpenRelation(relation, NoLock)->rd_att->natts);
  store::RowBuffer padded(rows_->format()->width());
  std::ranges::fill(padded.nulls, true);
  store::scanRows(relation, pages, [&](store::Row row, std::uint32_t page) {
    for (std::size_t i = 0; i < width; ++i) padded.set(i, row.values[i], row.nulls[i]);
    visit(padded.row(), weight, page);
  });
}

void RowDifference::follow(Oid relation, const store::PageRanges& pages, const Mark* before,
                           const Mark& after) {
  const bool is_wanted = relation != views_.front();
  const auto takeIn = [&](partitions::Measurement::Visitor measure) {
    const auto visit = [&](store::Row row, store::Weight weight, std::uint32_t page) {
      rows_->add(row, is_wanted ? weight : -weight);
      measure(row, weight, page);
    };
    if (before != nullptr) scan(relation, pages, *before, -1, visit);
    scan(relation, pages, after, 1, visit);
  };
  if (measurement_ != nullptr && !is_wanted) return measurement_->add(takeIn);
  takeIn([](store::Row /*row*/, store::Weight /*weight*/, std::uint32_t /*page*/) {});
}

void RowDifference::catchUp() {
  Mark next = mark();
  const Lsn end = feed::insertPosition();
  pg::call(XLogFlush, end);
  pg::PagesByRelation written;
  const auto unreadable =
      pg::trySubtransaction([&] { written = pg::pagesWrittenBetween(views_, last_.position, end); });
  if (unreadable && unreadable->transient()) throw pg::Error(*unreadable);

  for (const Oid relation : views_)
    follow(relation, unreadable ? store::allPages() : store::rangesOf(written[relation]), &last_, next);
  last_ = std::move(next);
}

}  // namespace kept::maintain

#include "replace/row_difference.hpp"

#include "store/page_ranges.hpp"

#include "pg/postgres.hpp"

namespace kept::replace {

RowDifference::RowDifference(Oid view, Oid wanted, std::shared_ptr<RowBag> rows,
                             stats::Measurement* measurement)
    : views_(OidIsValid(wanted) ? std::vector{view, wanted} : std::vector{view}),
      rows_(std::move(rows)),
      measurement_(measurement),
      watch_(views_) {
  for (const Oid relation : views_) {
    takeIn(relation, [&](Visitor visit) {
      store::scanRows(relation, store::allPages(), [&](Row row, std::uint32_t page) { visit(row, 1, page); });
    });
  }
  // A bag still has a place for each row that has cancelled out.
  const auto compared = std::exchange(rows_, std::make_shared<RowBag>(rows_->format()));
  compared->forEach(*rows_);
}

void RowDifference::takeIn(Oid relation, FunctionRef<void(Visitor)> scan) {
  const pg::UseSnapshot snapshot(watch_.snapshot());
  const bool is_wanted = relation != views_.front();
  const auto width = static_cast<std::size_t>(pg::OpenRelation(relation, NoLock)->rd_att->natts);
  RowBuffer padded(rows_->format()->width());
  std::ranges::fill(padded.nulls, true);
  const auto add = [&](Visitor measure) {
    scan([&](Row row, Weight weight, std::uint32_t page) {
      for (std::size_t i = 0; i < width; ++i) padded.set(i, row.values[i], row.nulls[i]);
      rows_->add(padded.row(), is_wanted ? weight : -weight);
      measure(padded.row(), weight, page);
    });
  };
  if (measurement_ != nullptr && !is_wanted) return measurement_->add(add);
  add([](Row /*row*/, Weight /*weight*/, std::uint32_t /*page*/) {});
}

void RowDifference::catchUp() {
  watch_.step();
  for (const Oid relation : views_) {
    takeIn(relation, [&](Visitor visit) {
      watch_.forEachChange(relation, [&](Row row, Weight weight, RowId id) { visit(row, weight, id.block); });
    });
  }
}

}  // namespace kept::replace

#include "maintain/update/stand_in.hpp"

#include "feed/decoder.hpp"
#include "maintain/update/fill.hpp"
#include "maintain/worker/inquiry.hpp"
#include "pg/activity.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {

// A round that is under way retains nothing for a new fill. An answer shows that it has ended.
bool StandIn::haveChangesRetained() const {
  if (!registerFill(program_.leaves())) return false;
  feed::Transaction unused;
  inquire(worker_, feed::Version::of(pg::call(GetLatestSnapshot)), timeout_, unused);
  return true;
}

StandIn::StandIn(Program& program, store::ColumnTypes columns, std::string worker, Timestamp timeout)
    : program_(program),
      columns_(std::move(columns)),
      worker_(std::move(worker)),
      timeout_(timeout),
      retained_(haveChangesRetained()),
      snapshot_(pg::call(GetLatestSnapshot)),
      rows_(std::make_shared<store::RowBag>(program.format())) {
  const pg::UseSnapshot snapshot(snapshot_.get());
  pg::seeOwnWrites();
  progress_.version = versionOfFill();
  progress_.lsn = feed::insertPosition();
  const Timestamp start = GetCurrentTimestamp();
  const pg::AsRole owner(program.owner, program.declaration.settings);
  const pg::ActivityReport report(program.view);
  program.makeSpareStates();
  compute(program, progress_, start, [&](delta::Producer produce) {
    if (std::exchange(progress_.rows, 0) != 0) rows_ = std::make_shared<store::RowBag>(program.format());
    produce([&](delta::Row row, delta::Weight weight) { add(row, weight, *rows_); });
  });
  progress_.recompute_time = GetCurrentTimestamp() - start;
}

// A row that the view already has is not written, but the column may have been nullable when it was.
void StandIn::add(delta::Row row, delta::Weight weight, store::RowBag& rows) {
  for (const int number : program_.declaration.not_null) {
    if (row.nulls[number - 1]) store::raiseNull(program_.view, columns_[number - 1].name);
  }
  rows.add(row, weight);
  progress_.rows += weight;
}

bool StandIn::catchUp(store::RowBag& rows) {
  bool caught_up = false;
  const auto error = pg::trySubtransaction([&] {
    feed::Transaction changes;
    const auto briefing = retained_ ? inquire(worker_, *progress_.version, timeout_, changes) : std::nullopt;
    if (!briefing) return;
    // This transaction has written no source since the query was computed.
    auto version = std::make_shared<feed::Version>(*briefing->version);
    version->writer = progress_.version->writer;
    version->split = progress_.version->split;
    const pg::UseSnapshot snapshot(version->snapshot());
    pg::seeOwnWrites();
    caught_up = advanceBy(changes, rows);
    progress_.version = version;
    progress_.lsn = briefing->lsn;
  });
  if (error && error->transient()) throw pg::Error(*error);
  if (error) logFailedBatch(program_, *error);
  return caught_up && !error;
}

bool StandIn::advanceBy(const feed::Transaction& changes, store::RowBag& rows) {
  const feed::Span nothing(nullptr, nullptr);
  FeedChanges sources(nothing, changes);
  const auto changed = [&](const Source& source) { return sources.changed(source); };
  if (!program_.readsClock() && std::ranges::none_of(program_.sources(), changed)) return true;
  if (!canAdvance(program_, progress_) || !sources.describe(program_)) return false;

  const pg::AsRole owner(program_.owner, program_.declaration.settings);
  const Timestamp now = GetCurrentTimestamp();
  Engine engine(program_, &sources, {now, std::exchange(progress_.clock, now)});
  if (const delta::ChangePtr change = program_.circuit()->advance(engine))
    change->forEach([&](delta::Row row, delta::Weight weight) { add(row, weight, rows); });
  return true;
}

}  // namespace kept::maintain

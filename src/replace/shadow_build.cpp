#include "replace/shadow_build.hpp"

#include "feed/sync/worker_slot.hpp"
#include "feed/wal/position.hpp"
#include "pg/process/activity.hpp"
#include "view/fill.hpp"

#include "pg/postgres.hpp"

namespace kept::replace {
namespace {

class WatchedChanges final : public engine::SourceChanges {
 public:
  explicit WatchedChanges(const feed::WriteWatch& watch) : watch_(watch) {}

  bool changed(const engine::Source& source) override {
    return std::ranges::any_of(source.leaves,
                               [&](const engine::Leaf& leaf) { return watch_.changed(leaf.relation); });
  }

  void read(const engine::Source& source, const std::vector<int>& attributes, delta::Sink sink) override {
    RowBuffer picked(attributes.size());
    for (const engine::Leaf& leaf : source.leaves) {
      std::vector<std::size_t> positions;
      for (const int number : leaf.numbersOf(attributes)) positions.push_back(number - 1);
      watch_.forEachChange(leaf.relation, [&](delta::Row row, delta::Weight weight, RowId /*id*/) {
        picked.pick(row, positions);
        sink(picked.row(), weight);
      });
    }
  }

 private:
  const feed::WriteWatch& watch_;
};

feed::WriteWatch watchSources(const engine::Program& program) {
  const catalog::Maintain mode = program.declaration.maintain;
  if (mode.hasWorker()) feed::registerFill(program.leaves());
  return feed::WriteWatch(mode.followsChanges() ? program.leaves() : std::vector<Oid>());
}

}  // namespace

ShadowBuild::ShadowBuild(engine::Program& program, const NewDefinition& definition,
                         const stats::LayoutPtr& layout)
    : program_(program),
      columns_(definition.columns),
      watch_(watchSources(program)),
      rows_(std::make_shared<RowBag>(program.format())) {
  const pg::UseSnapshot snapshot(watch_.snapshot());
  pg::seeOwnWrites();
  noteVersion();
  const Timestamp start = GetCurrentTimestamp();
  const pg::AsRole owner(program.owner, program.declaration.settings);
  const pg::ActivityReport report(program.view);
  std::optional<manual::NextBaseline> survey;
  if (isManual()) survey.emplace(manual::Inputs(program.view, definition.query, layout));
  program.storage.makeSpare();
  const Timestamp now = isManual() ? GetCurrentTransactionStartTimestamp() : start;
  view::compute(program, progress_, now, [&](delta::Producer produce) {
    if (std::exchange(progress_.rows, 0) != 0) rows_ = std::make_shared<RowBag>(program.format());
    produce([&](delta::Row row, delta::Weight weight) { add(row, weight, *rows_); });
  });
  progress_.recompute_time = GetCurrentTimestamp() - start;
  if (survey) baseline_ = survey->at(*progress_.version);
}

void ShadowBuild::noteVersion() {
  if (program_.declaration.maintain.isKeptByWriters()) return;
  progress_.version = view::versionOfFill();
  progress_.lsn = feed::insertPosition();
}

// A row that the view already has is not written, but the column may have been nullable when it was.
void ShadowBuild::add(delta::Row row, delta::Weight weight, RowBag& rows) {
  for (const int number : program_.declaration.not_null) {
    if (row.nulls[number - 1]) store::raiseNull(program_.view, columns_[number - 1].name);
  }
  rows.add(row, weight);
  progress_.rows += weight;
}

bool ShadowBuild::catchUp(RowBag& rows) {
  if (isManual()) return true;
  watch_.step();
  bool caught_up = false;
  const auto error = pg::attempt([&] {
    const pg::UseSnapshot snapshot(watch_.snapshot());
    pg::seeOwnWrites();
    noteVersion();
    caught_up = advance(rows);
  });
  if (error) view::logFailedBatch(program_, *error);
  return caught_up && !error;
}

bool ShadowBuild::advance(RowBag& rows) {
  WatchedChanges changes(watch_);
  const auto changed = [&](const engine::Source& source) { return changes.changed(source); };
  const Timestamp now = GetCurrentTimestamp();
  if (!program_.schedule().movesBetween(progress_.clock, now) &&
      std::ranges::none_of(program_.sources(), changed))
    return true;
  if (!view::canAdvance(program_, progress_)) return false;

  const pg::AsRole owner(program_.owner, program_.declaration.settings);
  engine::Engine engine(program_, &changes, {now, std::exchange(progress_.clock, now)});
  if (const delta::ChangePtr change = program_.circuit()->advance(engine))
    change->forEach([&](delta::Row row, delta::Weight weight) { add(row, weight, rows); });
  return true;
}

}  // namespace kept::replace

#include "view/update.hpp"

#include "pg/names.hpp"
#include "pg/process/activity.hpp"
#include "query/analysis.hpp"
#include "query/expand.hpp"
#include "stats/target_order.hpp"
#include "store/state/state_relation.hpp"
#include "store/view_rows.hpp"

#include "pg/postgres.hpp"

namespace kept::view {
namespace {

bool isUpdatedInPlace(const engine::Program& program) {
  if (program.declaration.maintain == catalog::Maintain::Manual) return false;
  const auto keys = query::analyzeView(program.view).keys;
  return !keys.empty() && keys.front().columns.size() < program.format()->width();
}

// Returns the number of rows that the view then has.
std::int64_t writeRows(engine::Program& program, store::WalVisibility visibility, RowBag* difference,
                       delta::Producer rows) {
  if (difference == nullptr) {
    const auto ordered = [&](delta::Sink sink) { stats::inTargetOrder(program.view, rows, sink); };
    return store::ViewRows(program.view, program.format(), visibility)
        .fill(ordered, isUpdatedInPlace(program));
  }
  const store::Locator& locator = program.locator();
  store::ViewRows view(program.view, program.format(), visibility);
  // A row that is already there is not written, but the column may have been nullable when it was.
  rows([&](delta::Row row, delta::Weight weight) {
    view.requireNotNull(row);
    difference->add(row, weight);
  });
  pg::ActivityReport::enter(pg::Activity::Phase::ReadingStoredRows);
  const std::int64_t before = view.retractAll(*difference);
  pg::ActivityReport::enter(pg::Activity::Phase::WritingChanges);
  return before + view.apply(*difference, locator);
}

}  // namespace

void logFailedBatch(const engine::Program& program, const pg::Error& error) {
  pg::log("recomputing materialized view " + program.name + " after an error in a batch: " + error.what());
}

void requireSameDefinition(const engine::Program& program) {
  pg::call(AcceptInvalidationMessages);
  if (engine::Program::load(program.view, program.declaration)->signature().hash != program.signature().hash)
    pg::raise({ERRCODE_T_R_SERIALIZATION_FAILURE, "a view's definition changed during a batch"});
}

void noteProgram(const engine::Program& program, bool stateless, catalog::Progress& progress) {
  progress.stateless = stateless;
  progress.incremental = !stateless && program.recomputedParts().empty();
  progress.signature = program.signature().hash;
  progress.leaves = program.leaves();
  progress.whole_row_tables = program.wholeRowTables();
}

bool canAdvance(engine::Program& program, const catalog::Progress& progress) {
  return program.circuit() != nullptr && !progress.stateless &&
         progress.signature == program.signature().hash && program.states().size() == program.stateCount();
}

Update advance(engine::Program& program, catalog::Progress& progress, engine::SourceChanges& changes,
               engine::Clock clock, store::WalVisibility visibility) {
  Update update;
  {
    engine::Engine engine(program, &changes, clock);
    update.change = std::static_pointer_cast<RowBag>(program.circuit()->advance(engine));
    update.wrote = update.change || engine.touchedState();
    progress.recomputes += engine.recomputed() ? 1 : 0;
  }
  progress.clock = clock.now;
  if (!update.change) return update;
  const store::Locator& locator = program.locator();
  progress.rows += store::ViewRows(program.view, program.format(), visibility).apply(*update.change, locator);
  return update;
}

// The states hold subqueries' whole results, and computing those can fail on rows that the query
// itself never gets to. So only an error of the query as written is the view's.
void compute(engine::Program& program, catalog::Progress& progress, Timestamp now,
             FunctionRef<void(delta::Producer)> take) {
  std::optional<pg::Error> failure;
  if (delta::Circuit* circuit = program.circuit()) {
    failure = pg::attempt([&] {
      engine::Engine engine(program, nullptr, {now, now});
      circuit->rebuildStates(engine);
      pg::ActivityReport::enter(pg::Activity::Phase::ComputingRows);
      take([&](delta::Sink sink) { circuit->readRows(engine, sink); });
    });
  }
  if (program.circuit() == nullptr || failure) {
    pg::ActivityReport::enter(pg::Activity::Phase::ComputingRows);
    take([&](delta::Sink sink) { program.runWholeQuery(now, sink); });
  }
  if (failure && !progress.stateless) {
    pg::log("materialized view " + pg::quotedRelationName(program.view) +
            " is recomputed on every change while a part of its query fails: " + failure->what());
  }
  noteProgram(program, failure.has_value(), progress);
  progress.clock = now;
}

Update recompute(engine::Program& program, catalog::Progress& progress, Timestamp now,
                 store::WalVisibility visibility, Rows rows) {
  const Timestamp start = GetCurrentTimestamp();
  const pg::ActivityReport report(program.view);
  if (rows == Rows::Present) program.locator();  // a new one must outlast the subtransaction
  const bool redefined = progress.signature != program.signature().hash;
  if (rows == Rows::Present && redefined) program.renewLocator();
  if (!program.bindStates() || redefined) program.recreateStates();

  Update update{nullptr, true};
  compute(program, progress, now, [&](delta::Producer produce) {
    if (rows == Rows::Present) update.change = std::make_shared<RowBag>(program.format());
    progress.rows = writeRows(program, visibility, update.change.get(), produce);
  });
  progress.recompute_time = GetCurrentTimestamp() - start;
  if (update.change && update.change->size() == 0) update.change = nullptr;
  return update;
}

}  // namespace kept::view

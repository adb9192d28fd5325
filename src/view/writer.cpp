#include "view/writer.hpp"

#include "pg/names.hpp"
#include "pg/process/activity.hpp"
#include "query/analysis.hpp"
#include "query/expand.hpp"
#include "store/state/state_relation.hpp"
#include "store/view_rows.hpp"
#include "view/failures.hpp"

#include "pg/postgres.hpp"

namespace kept::view {
namespace {

const char* wordsFor(Cause cause) {
  switch (cause) {
    case Cause::Refresh:
      return "it was refreshed";
    case Cause::NewQuery:
      return "its query was replaced";
    case Cause::Redefinition:
      return "something that its query rests on has changed";
    case Cause::UnknownChanges:
      return "the changes to its sources are not known";
    case Cause::NoRule:
      return "a part of its query has no rule";
    case Cause::FailedBatch:
      return "a batch has failed";
    case Cause::LargeBatch:
      return "a batch changes most of its sources";
    case Cause::Retry:
      return "it was in error";
    default:
      return nullptr;
  }
}

bool isUpdatedInPlace(const engine::Program& program) {
  if (program.declaration.maintain == catalog::Maintain::Manual) return false;
  const auto keys = query::analyzeView(program.view).keys;
  return !keys.empty() && keys.front().columns.size() < program.format()->width();
}

// Returns the number of rows that the view then has.
std::int64_t writeRows(engine::Program& program, store::WalVisibility visibility, RowBag* difference,
                       delta::Producer rows) {
  if (difference == nullptr) {
    const auto ordered = [&](Sink sink) {
      if (std::ranges::none_of(consumers,
                               [&](const auto& each) { return each->arrange(program.view, rows, sink); }))
        rows(sink);
    };
    return store::ViewRows(program.view, program.format(), visibility)
        .fill(ordered, isUpdatedInPlace(program));
  }
  const store::Locator& locator = program.storage.ensureLocator();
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
         progress.signature == program.signature().hash &&
         program.storage.states().size() == program.storage.stateCount();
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

void Writer::setVersion(VersionPtr version, Lsn lsn, Timestamp refreshed) {
  progress.version = std::move(version);
  progress.lsn = lsn;
  progress.last_refreshed = refreshed;
  progress.error = {};
}

void Writer::advance(engine::Engine& engine, FunctionRef<void(RowBag&)> before_writing) {
  auto change = std::static_pointer_cast<RowBag>(program_.circuit()->advance(engine));
  wrote_ = engine.closeStates() || change;
  if (engine.recomputed()) countRecompute(Cause::NoRule);
  progress.clock = engine.now();
  if (!change) return;
  before_writing(*change);
  write(std::move(change));
}

void Writer::apply(std::shared_ptr<RowBag> change, Cause cause) {
  countRecompute(cause_ = cause);
  wrote_ = true;
  if (change->size() > 0) write(std::move(change));
}

void Writer::recompute(Cause cause, Timestamp now, Rows rows) {
  const Timestamp start = GetCurrentTimestamp();
  const pg::ActivityReport report(program_.view);
  countRecompute(cause_ = cause);
  wrote_ = true;
  from_empty_ = rows == Rows::Absent;
  if (!from_empty_) program_.storage.ensureLocator();  // a new one must outlast the subtransaction
  const bool redefined = progress.signature != program_.signature().hash;
  if (!from_empty_ && redefined) program_.storage.renewLocator();
  if (!program_.storage.bind() || redefined) program_.storage.recreate();

  std::shared_ptr<RowBag> difference;
  compute(program_, progress, now, [&](delta::Producer produce) {
    if (!from_empty_) difference = std::make_shared<RowBag>(program_.format());
    progress.rows = writeRows(program_, visibility_, difference.get(), produce);
  });
  progress.recompute_time = GetCurrentTimestamp() - start;
  if (from_empty_ || difference->size() > 0) noteChange(std::move(difference));
}

void Writer::write(std::shared_ptr<RowBag> change) {
  const store::Locator& locator = program_.storage.ensureLocator();
  progress.rows += store::ViewRows(program_.view, program_.format(), visibility_).apply(*change, locator);
  noteChange(std::move(change));
}

void Writer::noteChange(std::shared_ptr<RowBag> change) {
  change_ = std::move(change);
  if (visibility_ == store::WalVisibility::Hidden) progress.hidden_write = currentXid();
}

void Writer::countRecompute(Cause cause) {
  const char* why = wordsFor(cause);
  if (why == nullptr) return;
  ++progress.recomputes;
  pg::guard([&] { elog(DEBUG1, "materialized view %s is recomputed, as %s", program_.name.c_str(), why); });
}

bool Writer::publish() {
  if (!change_ && cause_ == Cause::Batch) return false;
  const auto readable = asMended(program_.view);
  const Change change{program_.view, program_.declaration, change_.get(), from_empty_,
                      cause_,        progress.version};
  bool wrote_tables = false;
  for (const auto& consumer : consumers) wrote_tables |= consumer->follow(change);
  return wrote_tables;
}

}  // namespace kept::view

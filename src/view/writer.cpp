#include "view/writer.hpp"

#include "engine/recompute_cost.hpp"
#include "feed/wal/position.hpp"
#include "pg/compat/serializable.hpp"
#include "pg/names.hpp"
#include "pg/process/activity.hpp"
#include "query/analysis.hpp"
#include "store/view_rows.hpp"
#include "view/body_dependencies.hpp"
#include "view/failures.hpp"

#include "pg/postgres.hpp"

namespace kept::view {
namespace {

// The causes that count as a recompute.
const std::map<Cause, const char*> kReasons{
    {Cause::Refresh, "it was refreshed"},
    {Cause::NewQuery, "its query was replaced"},
    {Cause::Redefinition, "something that its query rests on has changed"},
    {Cause::UnknownChanges, "the changes to its sources are not known"},
    {Cause::NoRule, "a part of its query has no rule"},
    {Cause::FailedBatch, "a batch has failed, or taken longer than a recompute"},
    {Cause::LargeBatch, "a batch changes most of its sources"},
    {Cause::Retry, "it was in error"},
    {Cause::Truncation, "a source was truncated"},
    {Cause::NoOldRows, "a source's replica identity left old rows out of the WAL"},
    {Cause::NewSlot, "its replication slot was lost or replaced"},
    {Cause::HeldBack, "it was held back for more changes than kept.max_retained_wal allows"},
    {Cause::LostPartition, "a partition or child of a source was dropped or rewritten"}};

bool isUpdatedInPlace(const engine::Program& program) {
  if (!program.declaration.maintain.followsChanges()) return false;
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

// Its writer's later changes share its xid, and are told apart by where they are logged.
VersionPtr versionOfFill() {
  auto version = std::make_shared<Version>(Version::of(GetActiveSnapshot()));
  version->writer = currentXid();
  version->split = feed::insertPosition();
  return version;
}

void logFailedBatch(const engine::Program& program, const pg::Error& error) {
  pg::log("recomputing materialized view " + program.name + " after an error in a batch: " + error.what());
}

void requireSameDefinition(const engine::Program& program) {
  pg::call(AcceptInvalidationMessages);
  if (engine::Program::load(program.view, program.declaration)->signature().hash != program.signature().hash)
    pg::raise({ERRCODE_T_R_SERIALIZATION_FAILURE, "a view's definition changed during a batch"});
}

std::string lastRecompute(const catalog::Progress& progress) {
  const auto reason = kReasons.find(static_cast<Cause>(progress.last_cause));
  return reason != kReasons.end() ? reason->second : "";
}

void noteProgram(const engine::Program& program, bool stateless, catalog::Progress& progress) {
  progress.stateless = stateless;
  progress.incremental = !stateless && program.slowParts().empty();
  progress.signature = program.signature().hash;
  progress.leaves = program.leaves();
  progress.members = program.signature().members;
  progress.whole_row_tables = program.wholeRowTables();
}

bool canAdvance(engine::Program& program, const catalog::Progress& progress, bool has_turnover) {
  return program.circuit() != nullptr && !progress.stateless &&
         (has_turnover || progress.signature == program.signature().hash) &&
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

void Writer::setBatch(std::shared_ptr<Version> version, Lsn lsn, Timestamp now) {
  setVersion(batch_ = std::move(version), lsn, now);
}

void Writer::advance(engine::Engine& engine, FunctionRef<void(RowBag&)> before_writing) {
  std::shared_ptr<RowBag> change;
  const auto rules = [&] { change = std::static_pointer_cast<RowBag>(program_.circuit()->advance(engine)); };
  batch_ ? engine::runWhileCheaper(program_, progress, rules) : rules();
  wrote_ = engine.closeStates() || change;
  if (engine.recomputed()) countRecompute(Cause::NoRule);
  if (wrote_) progress.failed_batches = 0;  // an empty batch shows nothing
  if (batch_) progress.clock = engine.now();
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
  if (redefined) dependOnBodies(program_.view, program_.namedInBodies());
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
  const std::int64_t added =
      store::ViewRows(program_.view, program_.format(), visibility_).apply(*change, locator);
  if (progress.version) progress.rows += added;  // an immediate view's are counted on demand
  noteChange(std::move(change));
}

void Writer::noteChange(std::shared_ptr<RowBag> change) {
  change_ = std::move(change);
  if (visibility_ == store::WalVisibility::Hidden) progress.hidden_write = currentXid();
}

void Writer::countRecompute(Cause cause) {
  if (!kReasons.contains(cause)) return;
  recomputed_ = true;
  ++progress.recomputes;
  progress.last_cause = static_cast<std::uint8_t>(cause);
  if (cause == Cause::FailedBatch && progress.failed_batches < UINT8_MAX) ++progress.failed_batches;
  pg::guard([&] {
    elog(DEBUG1, "materialized view %s is recomputed, as %s", program_.name.c_str(), kReasons.at(cause));
  });
}

// A worker's view is ready once a batch has taken it up, and its tables log old rows.
catalog::State Writer::nextState() const {
  using enum catalog::State;
  if (batch_) return progress.state == Ready || program_.unpreparedTables().empty() ? Ready : Hydrating;
  if (cause_ == Cause::Batch) return progress.state;
  if (!program_.declaration.maintain.hasWorker()) return Ready;
  return progress.state == Paused ? Paused : Hydrating;
}

bool Writer::finish(Save save) {
  if (batch_ && save != Save::No) batch_->signAsBatch();
  if ((change_ || from_empty_) && pg::mustTrackViewAccess()) pg::trackViewWrite(program_.view);
  bool wrote_tables = false;
  for (const auto& consumer : consumers) wrote_tables |= tell(*consumer);
  if (save == Save::No) return wrote_tables;
  progress.state = nextState();
  if (wrote_ && (batch_ || cause_ == Cause::StaleTargets)) ++progress.batches;
  // Sessions remember whether the rules apply.
  const bool news = save == Save::Announce || (!batch_ && progress.stateless != was_stateless_);
  (news ? catalog::announceProgress : catalog::saveProgress)(program_.view, progress);
  return wrote_tables;
}

bool Writer::tell(Consumer& consumer) {
  if (!change_ && cause_ == Cause::Batch) return false;
  const auto readable = asMended(program_.view);
  const auto version = [&] { return progress.version ? progress.version : versionOfFill(); };
  return consumer.follow({program_.view, program_.declaration, change_.get(), from_empty_, cause_, version});
}

}  // namespace kept::view

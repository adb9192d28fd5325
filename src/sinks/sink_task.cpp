// A delivery to a foreign table takes two transactions. The first takes the sink's queue and reads the
// view, under one snapshot. The second writes the target. It has no lock on the view and no transaction
// id, so however long the other server takes, it holds back neither the view nor the WAL.
//
// What was taken from the queue is lost if the second fails. So a delivery after an error, and the
// first after a restart, compares the whole target. That also mends a target that is ahead of the
// view after a crash or a failover, and keeps the queue short while the other server is down.
#include "sinks/sink_task.hpp"

#include <list>

#include "catalog/declaration/bindings.hpp"
#include "catalog/extension_version.hpp"
#include "feed/wal/row_log.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/process/process.hpp"
#include "row/packer.hpp"
#include "sinks/backlog.hpp"
#include "sinks/origin.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/timeout.h"
}

namespace kept::sinks {
namespace {

constexpr int kSilenceMilliseconds = 30'000;  // after which a target is given up for this attempt
constexpr Timestamp kBusyPause = 100 * pg::kMillisecond;
constexpr Timestamp kIdlePause = pg::kSecond;
constexpr Timestamp kLongestSleep = 60 * pg::kSecond;
constexpr Timestamp kBetweenLooks = 2 * pg::kSecond;  // of a worker, for a task that is missing
constexpr Timestamp kFirstRetry = 100 * pg::kMillisecond;
constexpr Timestamp kLongestRetry = 5 * pg::kSecond;
constexpr int kRestPerFailure = 10;  // times what a failed attempt took, of the view's time

// What the sink task remembers of a sink.
struct SinkState {
  Oid view;
  catalog::DeclaredSink declared;
  bool foreign;
  bool equal = false;  // the foreign target equals the view but for the queued keys
  Timestamp not_before = 0;
  std::int64_t retry = kFirstRetry;
  std::int64_t time_on_view = 0;       // of the last attempt
  std::optional<std::string> error{};  // that attempt's outcome, until it is reported; empty for success
};

// Gives up on a target that has been silent for too long.
class SilenceTimeout : boost::noncopyable {
 public:
  SilenceTimeout() { renew(); }
  ~SilenceTimeout() {
    pg::cleanUp([] { disable_timeout(STATEMENT_TIMEOUT, false); });
  }

  static void renew() { enable_timeout_after(STATEMENT_TIMEOUT, kSilenceMilliseconds); }
};

// Runs `body` if the view can be locked at once, and still has its rows and this sink at work.
bool withView(const SinkState& state, LOCKMODE mode, FunctionRef<void(const catalog::Declaration&)> body) {
  bool ran = false;
  pg::transact([&] {
    if (!pg::call(ConditionalLockRelationOid, state.view, mode)) return;
    const auto declaration = catalog::readDeclaration(state.view);
    if (!declaration || std::ranges::count(declaration->sinks, state.declared) == 0) return;
    if (!pg::isPopulated(state.view) || isHeld(state.view, state.declared)) return;
    const pg::AsRole owner(pg::relationOwner(state.view), declaration->settings);
    const pg::WithSettings impatient(pg::Settings{{"lock_timeout", "100ms"}});
    const pg::UseSnapshot after_lock(pg::call(GetLatestSnapshot));
    body(*declaration);
    ran = true;
  });
  return ran;
}

// The remote transaction commits with this one, so the timeout must outlast it.
void withTarget(const Sink& sink, FunctionRef<void()> body) {
  const SilenceTimeout timeout;
  const auto as_long_as_that = pg::lockTimeout(0);
  pg::transact([&] {
    pg::call(LockRelationOid, sink.target, RowExclusiveLock);
    const pg::AsRole owner(sink.owner, sink.settings);
    body();
  });
}

class Stopwatch : boost::noncopyable {
 public:
  explicit Stopwatch(std::int64_t& into) : into_(into) {}
  ~Stopwatch() { into_ = GetCurrentTimestamp() - start_; }

 private:
  std::int64_t& into_;
  Timestamp start_ = GetCurrentTimestamp();
};

void repairLocal(SinkState& state) {
  const Stopwatch watch(state.time_on_view);
  withView(state, ShareRowExclusiveLock, [&](const catalog::Declaration& declaration) {
    lockMarks(state.view, ExclusiveLock);
    const pg::UseSnapshot after_lock(pg::call(GetLatestSnapshot));
    const Sink sink = openSink(state.view, declaration, state.declared);
    makeEqual(sink, allRows(sink));
    eraseMarks(state.view, sink.name);
  });
}

// The view is not read whole for a server that is still down.
bool reachForeign(const SinkState& state) {
  Sink sink;
  const auto drain = [&](const catalog::Declaration& /*declaration*/) {
    eraseQueued(state.view, state.declared.name);
  };
  const auto open = [&](const catalog::Declaration& declaration) {
    sink = openSink(state.view, declaration, state.declared);
  };
  if (!withView(state, RowShareLock, drain) || !withView(state, RowShareLock, open)) return false;
  withTarget(sink, [&] { probe(sink); });
  return true;
}

// Rows on their way from one transaction to the next, which a bag's temporary files would not outlast.
class HeldRows {
 public:
  explicit HeldRows(const Rows& rows) : format_(rows.format) {
    std::string image;
    rows.bag->forEach([&](Row row, Weight weight) {
      format_->encode(row, image);
      log_.add({0, 0, weight, image.size()}, image.data());
    });
  }

  [[nodiscard]] Rows unpack() const {
    Rows rows(format_->types());
    RowBuffer row(format_->width());
    log_.forEach([&](const feed::LoggedRow& logged) {
      format_->decode(logged.image(), row);
      rows.bag->add(row.row(), logged.weight);
    });
    return rows;
  }

 private:
  std::shared_ptr<const RowFormat> format_;
  feed::RowLog log_;
};

void deliverForeign(SinkState& state) {
  if (!state.equal && !reachForeign(state)) return;
  Sink sink;
  std::optional<HeldRows> rows;
  bool everything = !state.equal;
  withView(state, RowShareLock, [&](const catalog::Declaration& declaration) {
    const Stopwatch watch(state.time_on_view);
    sink = openSink(state.view, declaration, state.declared);
    const Queued queued = takeQueued(sink);
    everything = everything || queued.everything;
    rows.emplace(everything ? allRows(sink) : rowsForChange(sink, queued.keys));
  });
  if (!rows) return;
  withTarget(sink, [&] {
    const auto progress = [] { SilenceTimeout::renew(); };
    everything ? makeEqual(sink, rows->unpack(), progress) : writeRows(sink, rows->unpack(), progress);
  });
  state.equal = true;
  state.error = "";
}

// A foreign sink's mark only reports. A local one's is erased by the repair itself.
void report(SinkState& state) {
  if (!state.error) return;
  const bool reported = withView(state, RowShareLock, [&](const catalog::Declaration& /*declaration*/) {
    const std::optional<Mark> mark = markOf(state.view, state.declared);
    const bool settled = state.error->empty() ? !mark : mark ? mark->error == *state.error : !state.foreign;
    if (settled) return;
    eraseMarks(state.view, state.declared.name);
    if (!state.error->empty()) addMark(state.view, state.declared.name, {*state.error});
  });
  if (reported) state.error.reset();
}

void serve(SinkState& state) {
  state.time_on_view = 0;
  pg::reportActivity("writing sink " + state.declared.name);
  try {
    state.foreign ? deliverForeign(state) : repairLocal(state);
    state.retry = kFirstRetry;
  } catch (const pg::Error& error) {
    const bool silent = error.code() == ERRCODE_QUERY_CANCELED;
    state.equal = false;
    state.error = silent ? "the target did not answer in time" : error.withDetail();
    state.not_before = GetCurrentTimestamp() + std::max(state.retry, state.time_on_view * kRestPerFailure);
    if (state.retry == kFirstRetry)
      pg::log("sink \"" + state.declared.name + "\" has failed, and will be tried again: " + *state.error);
    state.retry = std::min(state.retry * 2, kLongestRetry);
  }
}

catalog::ViewSinks liveSinks() {
  return OidIsValid(pg::extensionSchema()) && !catalog::versionMismatch() ? catalog::allSinks()
                                                                          : catalog::ViewSinks();
}

// The sinks that need a sink task: all foreign ones, and the local ones that have a mark, unless held.
bool isPending(Oid view, const catalog::DeclaredSink& sink) {
  const std::optional<Mark> mark = markOf(view, sink);
  return mark ? !mark->held : isForeign(sink);
}

bool isOriginSettled(Oid view, const catalog::DeclaredSink& sink) {
  const std::string origin = originOf(view, sink.name);
  return origin == settledOrigin(origin);
}

// Answers whether a view was locked.
bool settleOrigins() {
  bool busy = false;
  for (const auto& [view, sink] : liveSinks()) {
    if (isOriginSettled(view, sink)) continue;
    const bool locked = pg::call(ConditionalLockRelationOid, view, RowShareLock);
    busy = busy || !locked;
    if (!locked || isOriginSettled(view, sink)) continue;
    setOrigin(view, sink.name, settledOrigin(originOf(view, sink.name)));
  }
  return busy;
}

// Brings the states into step with the sinks that are pending, and gives those that are due.
std::vector<SinkState*> findDue(std::list<SinkState>& states) {
  const std::list<SinkState> known = std::exchange(states, {});
  std::vector<SinkState*> due;
  for (const auto& [view, sink] : liveSinks()) {
    if (!isPending(view, sink)) continue;
    SinkState& state = states.emplace_back(SinkState{view, sink, isForeign(sink)});
    for (const SinkState& other : known) {
      if (other.view == view && other.declared == sink && other.foreign == state.foreign) state = other;
    }
    if (state.not_before <= GetCurrentTimestamp() && (!state.equal || hasQueued(view, sink.name)))
      due.push_back(&state);
  }
  return due;
}

// A sink task that gives its process up tells the next which targets are equal, so that they are not compared
// again. Those are the foreign ones with no mark, unless anything has changed.
Datum hashOfSinks(const std::list<SinkState>& states, FunctionRef<bool(const SinkState&)> counts) {
  Packer sinks;
  for (const SinkState& state : states) {
    if (counts(state)) sinks << state.view << state.declared.name << state.declared.target;
  }
  return hashOf(sinks.bytes()) | 1U;
}

void takeUpEqualSinks(std::list<SinkState>& states, Datum equal_sinks) {
  const auto unmarked = [](const SinkState& state) {
    return state.foreign && !markOf(state.view, state.declared);
  };
  findDue(states);
  if (hashOfSinks(states, unmarked) != equal_sinks) return;
  for (SinkState& state : states) state.equal = unmarked(state);
}

void runSinkTask(Datum equal_sinks);

constexpr pg::TaskKind kSinkTask{"pg_kept courier", runSinkTask, 1, true};

void runSinkTask(Datum equal_sinks) {
  pg::connectTask();
  std::list<SinkState> states;
  if (equal_sinks != 0) pg::transact([&] { takeUpEqualSinks(states, equal_sinks); });
  for (;;) {
    pg::takeCalls();
    std::vector<SinkState*> due;
    bool unsettled = false;
    pg::transact([&] {
      unsettled = settleOrigins();
      due = findDue(states);
    });
    for (SinkState* state : due) serve(*state);
    for (SinkState& state : states) report(state);
    if (!unsettled && states.empty()) return;
    const bool all_equal = std::ranges::all_of(states, &SinkState::equal);
    pg::reportActivity("");
    pg::offerProcess(!due.empty());
    if (pg::mustLeave(!due.empty())) {
      const bool done = all_equal && !unsettled && std::ranges::none_of(states, [](const SinkState& state) {
                          return state.error.has_value();
                        });
      const Timestamp pause = !due.empty() ? kBusyPause : done ? kLongestSleep : kIdlePause;
      return pg::callTask(kSinkTask, GetCurrentTimestamp() + pause,
                          hashOfSinks(states, [](const SinkState& state) { return state.equal; }));
    }
    pg::sleepUntil(GetCurrentTimestamp() + (!due.empty() || !all_equal ? kBusyPause : kIdlePause));
  }
}

bool sinkTaskIsNeeded() {
  return std::ranges::any_of(liveSinks(), [](const auto& live) {
    return !isOriginSettled(live.first, live.second) || isPending(live.first, live.second);
  });
}

bool wanted_at_commit = false;

void onTransactionEnd(XactEvent event, void* /*argument*/) noexcept {
  const bool ended = event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT;
  if (ended && std::exchange(wanted_at_commit, false) && event != XACT_EVENT_ABORT) pg::callTask(kSinkTask);
}

}  // namespace

void callSinkTaskAtCommit() {
  static bool watching = false;
  if (!watching) pg::call(RegisterXactCallback, onTransactionEnd, nullptr);
  watching = true;
  wanted_at_commit = !IsBinaryUpgrade;
}

void callAnySinkTask() {
  if (pg::hasTask(kSinkTask)) pg::callTask(kSinkTask);
}

void superviseSinkTask() {
  static Timestamp last_look = 0;
  if (!pg::onceEvery(kBetweenLooks, last_look) || pg::hasTask(kSinkTask)) return;
  pg::transact([] {
    if (sinkTaskIsNeeded()) callSinkTaskAtCommit();
  });
}

}  // namespace kept::sinks

// A delivery to a foreign table takes two transactions. The first takes the sink's queue and reads the
// view, under one snapshot. The second writes the target. It has no lock on the view and no transaction
// id, so however long the other server takes, it holds back neither the view nor the WAL.
//
// What was taken from the queue is lost if the second fails. So a delivery after an error, and the
// first of each sink task, compares the whole target. That also mends a target that is ahead of the
// view after a crash or a failover, and keeps the queue short while the other server is down.
#include "sinks/sink_task.hpp"

#include <list>

#include "catalog/declaration/bindings.hpp"
#include "catalog/extension_version.hpp"
#include "feed/wal/row_log.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/process/process.hpp"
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
class Patience {
 public:
  Patience() { renew(); }
  ~Patience() {
    pg::cleanUp([] { disable_timeout(STATEMENT_TIMEOUT, false); });
  }
  Patience(const Patience&) = delete;
  Patience& operator=(const Patience&) = delete;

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

// The remote transaction commits with this one, so the patience must outlast it.
void withTarget(const Sink& sink, FunctionRef<void()> body) {
  const Patience patience;
  const auto as_long_as_that = pg::lockTimeout(0);
  pg::transact([&] {
    pg::call(LockRelationOid, sink.target, RowExclusiveLock);
    const pg::AsRole owner(sink.owner, sink.settings);
    body();
  });
}

class Stopwatch {
 public:
  explicit Stopwatch(std::int64_t& into) : into_(into) {}
  ~Stopwatch() { into_ = GetCurrentTimestamp() - start_; }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

 private:
  std::int64_t& into_;
  Timestamp start_ = GetCurrentTimestamp();
};

void repairLocal(SinkState& state) {
  const Stopwatch watch(state.time_on_view);
  withView(state, ShareRowExclusiveLock, [&](const catalog::Declaration& declaration) {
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
    const auto progress = [] { Patience::renew(); };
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
    const pg::Report cause = error.report();
    state.equal = false;
    state.error = silent ? "the target did not answer in time"
                         : cause.message + (cause.detail.empty() ? "" : ": " + cause.detail);
    state.not_before = GetCurrentTimestamp() + std::max(state.retry, state.time_on_view * kRestPerFailure);
    if (state.retry == kFirstRetry)
      pg::log("sink \"" + state.declared.name + "\" has failed, and will be tried again: " + *state.error);
    state.retry = std::min(state.retry * 2, kLongestRetry);
  }
}

void forEachLiveSink(FunctionRef<void(Oid view, const catalog::DeclaredSink&)> visit) {
  if (!OidIsValid(pg::extensionSchema()) || catalog::versionMismatch()) return;
  for (const Oid view : catalog::viewsWithSinks()) {
    for (const catalog::DeclaredSink& sink :
         catalog::readDeclaration(view).value_or(catalog::Declaration{}).sinks)
      visit(view, sink);
  }
}

// The sinks that need a sink task: all foreign ones, and the local ones that have a mark, unless held.
void forEachPendingSink(FunctionRef<void(SinkState)> visit) {
  forEachLiveSink([&](Oid view, const catalog::DeclaredSink& sink) {
    const std::optional<Mark> mark = markOf(view, sink);
    if (mark ? !mark->held : isForeign(sink)) visit({view, sink, isForeign(sink)});
  });
}

// What tells a successor from a copy does not last through a restart or an upgrade, so the answer is stored.
// Answers whether a view was locked.
bool settleOrigins() {
  bool busy = false;
  forEachLiveSink([&](Oid view, const catalog::DeclaredSink& sink) {
    const auto is_settled = [&] {
      return originOf(view, sink.name).value_or(presentOrigin()) == presentOrigin();
    };
    if (is_settled()) return;
    const bool locked = pg::call(ConditionalLockRelationOid, view, RowShareLock);
    busy = busy || !locked;
    if (!locked || is_settled()) return;
    continuesOrigin(originOf(view, sink.name).value_or("")) ? makeOrigin(view, sink.name)
                                                            : eraseOrigin(view, sink.name);
  });
  return busy;
}

class SinkTask {
 public:
  // Answers whether any sink still needs it.
  bool serveAll() {
    std::vector<SinkState*> due;
    bool unsettled = false;
    pg::transact([&] {
      unsettled = settleOrigins();
      std::list<SinkState> known = std::exchange(states_, {});
      forEachPendingSink([&](SinkState state) {
        const auto same = std::ranges::find_if(known, [&](const SinkState& other) {
          return other.view == state.view && other.declared == state.declared &&
                 other.foreign == state.foreign;
        });
        SinkState& kept = states_.emplace_back(same != known.end() ? *same : std::move(state));
        if (kept.not_before <= GetCurrentTimestamp() &&
            (!kept.equal || hasQueued(kept.view, kept.declared.name)))
          due.push_back(&kept);
      });
    });
    for (SinkState* state : due) serve(*state);
    for (SinkState& state : states_) report(state);
    busy_ = !due.empty() || std::ranges::any_of(states_, [](const SinkState& state) { return !state.equal; });
    return unsettled || !states_.empty();
  }

  void rest() const {
    pg::reportActivity("");
    pg::sleepUntil(GetCurrentTimestamp() + (busy_ ? kBusyPause : kIdlePause));
  }

 private:
  std::list<SinkState> states_;
  bool busy_ = false;
};

}  // namespace

bool sinkTaskIsNeeded() {
  bool needed = false;
  forEachLiveSink([&](Oid view, const catalog::DeclaredSink& sink) {
    needed = needed || originOf(view, sink.name).value_or(presentOrigin()) != presentOrigin();
  });
  forEachPendingSink([&](const SinkState& /*state*/) { needed = true; });
  return needed;
}

void runSinkTask() {
  for (SinkTask sink_task; sink_task.serveAll();) sink_task.rest();
}

}  // namespace kept::sinks

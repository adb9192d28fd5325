// A delivery to a foreign table takes two transactions. The first takes the sink's queue and reads the
// view, under one snapshot. The second writes the target. It has no lock on the view and no transaction
// id, so however long the other server takes, it holds back neither the view nor the WAL.
//
// What was taken from the queue is lost if the second fails. So a delivery after an error, and the
// first of each courier, compares the whole target. That also mends a target that is ahead of the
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

// What the courier remembers of a sink.
struct Route {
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
bool withView(const Route& route, LOCKMODE mode, FunctionRef<void(const catalog::Declaration&)> body) {
  bool ran = false;
  pg::transact([&] {
    if (!pg::call(ConditionalLockRelationOid, route.view, mode)) return;
    const auto declaration = catalog::readDeclaration(route.view);
    if (!declaration || std::ranges::count(declaration->sinks, route.declared) == 0) return;
    if (!pg::isPopulated(route.view) || isHeld(route.view, route.declared)) return;
    const pg::AsRole owner(pg::relationOwner(route.view), declaration->settings);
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
  const auto as_long_as_that = pg::lockPatience(0);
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

void repairLocal(Route& route) {
  const Stopwatch watch(route.time_on_view);
  withView(route, ShareRowExclusiveLock, [&](const catalog::Declaration& declaration) {
    const Sink sink = openSink(route.view, declaration, route.declared);
    makeEqual(sink, allRows(sink));
    eraseMarks(route.view, sink.name);
  });
}

// The view is not read whole for a server that is still down.
bool reachForeign(const Route& route) {
  Sink sink;
  const auto drain = [&](const catalog::Declaration& /*declaration*/) {
    eraseQueued(route.view, route.declared.name);
  };
  const auto open = [&](const catalog::Declaration& declaration) {
    sink = openSink(route.view, declaration, route.declared);
  };
  if (!withView(route, RowShareLock, drain) || !withView(route, RowShareLock, open)) return false;
  withTarget(sink, [&] { probe(sink); });
  return true;
}

// Rows on their way from one transaction to the next, which a bag's temporary files would not outlast.
class Parcel {
 public:
  explicit Parcel(const Rows& rows) : format_(rows.format) {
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

void deliverForeign(Route& route) {
  if (!route.equal && !reachForeign(route)) return;
  Sink sink;
  std::optional<Parcel> parcel;
  bool everything = !route.equal;
  withView(route, RowShareLock, [&](const catalog::Declaration& declaration) {
    const Stopwatch watch(route.time_on_view);
    sink = openSink(route.view, declaration, route.declared);
    const Queued queued = takeQueued(sink);
    everything = everything || queued.everything;
    parcel.emplace(everything ? allRows(sink) : rowsForChange(sink, queued.keys));
  });
  if (!parcel) return;
  withTarget(sink, [&] {
    const auto progress = [] { Patience::renew(); };
    everything ? makeEqual(sink, parcel->unpack(), progress) : writeRows(sink, parcel->unpack(), progress);
  });
  route.equal = true;
  route.error = "";
}

// A foreign sink's mark only reports. A local one's is erased by the repair itself.
void report(Route& route) {
  if (!route.error) return;
  const bool reported = withView(route, RowShareLock, [&](const catalog::Declaration& /*declaration*/) {
    const std::optional<Mark> mark = markOf(route.view, route.declared);
    const bool settled = route.error->empty() ? !mark : mark ? mark->error == *route.error : !route.foreign;
    if (settled) return;
    eraseMarks(route.view, route.declared.name);
    if (!route.error->empty()) addMark(route.view, route.declared.name, {*route.error});
  });
  if (reported) route.error.reset();
}

void serve(Route& route) {
  route.time_on_view = 0;
  pg::reportActivity("writing sink " + route.declared.name);
  try {
    route.foreign ? deliverForeign(route) : repairLocal(route);
    route.retry = kFirstRetry;
  } catch (const pg::Error& error) {
    const bool silent = error.code() == ERRCODE_QUERY_CANCELED;
    const pg::Report cause = error.report();
    route.equal = false;
    route.error = silent ? "the target did not answer in time"
                         : cause.message + (cause.detail.empty() ? "" : ": " + cause.detail);
    route.not_before = GetCurrentTimestamp() + std::max(route.retry, route.time_on_view * kRestPerFailure);
    if (route.retry == kFirstRetry)
      pg::log("sink \"" + route.declared.name + "\" has failed, and will be tried again: " + *route.error);
    route.retry = std::min(route.retry * 2, kLongestRetry);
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

// The sinks that need a courier: all foreign ones, and the local ones that have a mark, unless held.
void forEachRoute(FunctionRef<void(Route)> visit) {
  forEachLiveSink([&](Oid view, const catalog::DeclaredSink& sink) {
    const std::optional<Mark> mark = markOf(view, sink);
    if (mark ? !mark->held : isForeign(sink)) visit({view, sink, isForeign(sink)});
  });
}

// What tells a successor from a copy does not last through a restart or an upgrade, so the answer is stored.
// Answers whether a view was locked.
bool settleHomes() {
  bool busy = false;
  forEachLiveSink([&](Oid view, const catalog::DeclaredSink& sink) {
    const auto is_settled = [&] { return homeOf(view, sink.name).value_or(presentHome()) == presentHome(); };
    if (is_settled()) return;
    const bool locked = pg::call(ConditionalLockRelationOid, view, RowShareLock);
    busy = busy || !locked;
    if (!locked || is_settled()) return;
    continuesHome(homeOf(view, sink.name).value_or("")) ? makeHome(view, sink.name)
                                                        : eraseHome(view, sink.name);
  });
  return busy;
}

class Courier {
 public:
  // Answers whether any sink still needs it.
  bool round() {
    std::vector<Route*> due;
    bool unsettled = false;
    pg::transact([&] {
      unsettled = settleHomes();
      std::list<Route> known = std::exchange(routes_, {});
      forEachRoute([&](Route route) {
        const auto same = std::ranges::find_if(known, [&](const Route& other) {
          return other.view == route.view && other.declared == route.declared &&
                 other.foreign == route.foreign;
        });
        Route& kept = routes_.emplace_back(same != known.end() ? *same : std::move(route));
        if (kept.not_before <= GetCurrentTimestamp() &&
            (!kept.equal || hasQueued(kept.view, kept.declared.name)))
          due.push_back(&kept);
      });
    });
    for (Route* route : due) serve(*route);
    for (Route& route : routes_) report(route);
    busy_ = !due.empty() || std::ranges::any_of(routes_, [](const Route& route) { return !route.equal; });
    return unsettled || !routes_.empty();
  }

  void rest() const {
    pg::reportActivity("");
    pg::sleepUntil(GetCurrentTimestamp() + (busy_ ? kBusyPause : kIdlePause));
  }

 private:
  std::list<Route> routes_;
  bool busy_ = false;
};

}  // namespace

bool courierIsNeeded() {
  bool needed = false;
  forEachLiveSink([&](Oid view, const catalog::DeclaredSink& sink) {
    needed = needed || homeOf(view, sink.name).value_or(presentHome()) != presentHome();
  });
  forEachRoute([&](const Route& /*route*/) { needed = true; });
  return needed;
}

void runCourier() {
  for (Courier courier; courier.round();) courier.rest();
}

}  // namespace kept::sinks

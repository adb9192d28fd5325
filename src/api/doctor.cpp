// kept.doctor. It waits for no lock, since it is asked when something is stuck. Any role may see what it
// says of settings, slots and workers, as pg_settings and pg_replication_slots show as much.
#include <map>

#include "catalog/addon.hpp"
#include "catalog/columns.hpp"
#include "catalog/extension_version.hpp"
#include "feed/setup.hpp"
#include "feed/wal/slot.hpp"
#include "feed/wal/wal_limit.hpp"
#include "pg/names.hpp"
#include "pg/process/process.hpp"
#include "pg/values/result_set.hpp"
#include "query/statements/statement.hpp"
#include "view/keys/key_state.hpp"
#include "view/restored.hpp"
#include "view/status.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "replication/slot.h"
}

namespace kept::api {
namespace {

constexpr Timestamp kWorryingLag = 60 * pg::kSecond;
constexpr Timestamp kWorryingQueue = 5 * pg::kSecond;
constexpr Lsn kWorryingWal = Lsn{1} << 30U;
constexpr const char* kThenRestart = " -- then restart the server";
constexpr const char* kShowWorkers =
    "SELECT pid, state, wait_event, query_start, query FROM pg_stat_activity WHERE backend_type LIKE "
    "'pg_kept%';";
constexpr const char* kShowWriters =
    "SELECT pid, NULL AS gid, xact_start FROM pg_stat_activity WHERE backend_xid IS NOT NULL "
    "UNION ALL SELECT NULL, gid, prepared FROM pg_prepared_xacts ORDER BY xact_start; -- end the oldest";

std::string raiseSetting(const std::string& name, int present) {
  return "ALTER SYSTEM SET " + name + " = " + std::to_string(present + std::max(present / 2, 4)) + ';' +
         kThenRestart;
}

// The pool can grow at once, as far as the server has processes to spare.
std::string raiseMaxWorkers() {
  return pg::max_workers < pg::defaultMaxWorkers()
             ? "ALTER SYSTEM SET kept.max_workers = " + std::to_string(pg::defaultMaxWorkers()) +
                   "; SELECT pg_reload_conf();"
             : raiseSetting("max_worker_processes", max_worker_processes);
}

std::string callOn(const std::string& routine, Oid view) {
  return "CALL kept." + routine + '(' + pg::quoteLiteral(pg::qualifiedRelationName(view)) + ");";
}

std::string refreshCommand(Oid view) {
  return "REFRESH MATERIALIZED VIEW " + pg::qualifiedRelationName(view) + ';';
}

std::string listOf(const std::vector<Oid>& views) {
  constexpr std::size_t kMostNamed = 5;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(views.size(), kMostNamed); ++i)
    names.push_back(pg::quotedRelationName(views[i]));
  if (views.size() > kMostNamed)
    names.push_back("and " + std::to_string(views.size() - kMostNamed) + " more");
  return pg::join(names);
}

// What it is waiting for, and the command that helps.
std::pair<std::string, std::string> whyUnpopulated(const view::Status& status) {
  const std::string refresh = refreshCommand(status.view);
  if (status.progress.error.code != 0)
    return {", as its fill after the restore failed: " +
                view::reportFor({status.view, status.progress.error}, status.view).message,
            refresh};
  if (!view::awaitsFill(status.view) || !feed::isPreloaded() || RecoveryInProgress()) return {"", refresh};
  const feed::WorkerSlot* worker_slot = feed::findWorkerSlot(MyDatabaseId, "");
  if (view::workerStatus("").phase == feed::Phase::NoProcess)
    return {", as no background worker is free to fill it",
            raiseSetting("max_worker_processes", max_worker_processes)};
  if (const int session = worker_slot != nullptr ? worker_slot->awaited_restore.load() : 0; session != 0)
    return {" until the restore in process " + std::to_string(session) + " has ended", refresh};
  return {" until its indexes are restored and its sources can be locked", refresh};
}

// Before the first view, the default is assumed.
bool needsWorker() {
  const std::vector<Oid> views = catalog::keptViews();
  const auto needs_no_feed = [](Oid view) {
    const auto declaration = catalog::readDeclaration(view);
    return declaration && declaration->maintain.isKeptByWriters();
  };
  return views.empty() || !std::ranges::all_of(views, needs_no_feed);
}

std::string describeFailure(const view::Status& status) {
  const std::string row = view::errorRowOf(*status.failure);
  return view::reportFor(*status.failure, status.view).message + (row.empty() ? "" : ", on row " + row);
}

class Doctor {
 public:
  explicit Doctor(FunctionCallInfo call) : result_(call) {}

  void examine() {
    for (const feed::SetUpProblem& found : feed::setUpProblems(needsWorker()))
      add("setting", found.setting, found.problem, found.command + kThenRestart);
    for (const feed::SlotState& slot : feed::ourSlots()) examineSlot(slot);
    if (const auto mismatch = catalog::versionMismatch())
      return add("extension", "pg_kept", mismatch->message, mismatch->hint);
    const std::vector<view::Status> statuses = view::viewStatuses();
    std::map<std::string, std::vector<Oid>> workers;
    for (const view::Status& status : statuses) {
      if (status.worker && status.state != catalog::State::Unpopulated)
        workers[*status.worker].push_back(status.view);
    }
    for (const auto& [worker, views] : workers) examineWorker(worker, views);
    for (const view::Status& status : statuses) {
      examineView(status);
      examineStrategy(status);
      examineKeys(status.view);
    }
    examineSinks();
    if (catalog::Addon* addon = catalog::findAddon()) {
      for (const catalog::AddonProblem& found : addon->problems())
        add(found.kind, found.name, found.problem, found.command);
    }
  }

 private:
  void add(const char* kind, const std::string& name, const std::string& problem,
           const std::string& command) {
    result_.add(
        {pg::textOrNull(kind), pg::textOrNull(name), pg::textOrNull(problem), pg::textOrNull(command)});
  }

  // Those of all databases, since they fill the same disk.
  void examineSlot(const feed::SlotState& slot) {
    const auto report = [&](const std::string& problem, const std::string& command) {
      add("slot", slot.name, "the replication slot " + problem, command);
    };
    const std::string drop = "SELECT pg_drop_replication_slot(" + pg::quoteLiteral(slot.name) + ");";
    if (!feed::isPreloaded()) return report("has no worker, and retains WAL without limit", drop);
    if (slot.invalidated) return report("is invalidated; its worker will make another and recompute", drop);
    const Lsn retained =
        slot.restart != 0 ? view::presentPosition() - std::min(view::presentPosition(), slot.restart) : 0;
    const auto limit = feed::walLimitFor(retained);
    if (retained <= (limit ? limit->bytes / 2 : kWorryingWal)) return;
    report("retains " + std::to_string(retained >> 20U) + " MB of WAL, for " +
               (slot.holder != 0 ? "an open transaction or a worker that is behind"
                                 : "a worker that is not running"),
           slot.holder != 0 ? kShowWriters : drop);
  }

  void examineWorker(const std::string& name, const std::vector<Oid>& views) {
    if (RecoveryInProgress() || !feed::isPreloaded()) return;
    const view::WorkerStatus worker = view::workerStatus(name);
    const auto report = [&](const std::string& problem, const std::string& command) {
      add("worker", name.empty() ? "default" : name,
          "the worker is not keeping " + listOf(views) + ": " + problem, command);
    };
    if (worker.phase == feed::Phase::NoProcess) {
      report("no background worker is free", raiseSetting("max_worker_processes", max_worker_processes));
    } else if (worker.phase == feed::Phase::NoSlot) {
      report(
          name.empty() ? "no replication slot is free" : "no replication slot is free, beyond the last two",
          raiseSetting("max_replication_slots", max_replication_slots));
    } else if (worker.phase == feed::Phase::MakingSlot) {
      report("its new replication slot is waiting for open transactions to end", kShowWriters);
    } else if (worker.queued_since != 0 && pg::clockNow() > worker.queued_since + kWorryingQueue) {
      report("it has waited " + std::to_string((pg::clockNow() - worker.queued_since) / pg::kSecond) +
                 " s for a process, as all of kept.max_workers are busy",
             raiseMaxWorkers());
    } else if (!worker.error.empty()) {
      // The text may quote any view's data.
      report("it failed" + (superuser() ? " with: " + worker.error : ", as the server's log tells"),
             "CALL kept.sync(); -- starts it again at once");
    }
  }

  void examineView(const view::Status& status) {
    const auto report = [&](const std::string& problem, const std::string& command) {
      add("view", pg::qualifiedRelationName(status.view), problem, command);
    };
    const Timestamp lag = status.behind_since != 0 ? pg::clockNow() - status.behind_since : 0;
    if (status.state == catalog::State::Unpopulated) {
      const auto [reason, command] = whyUnpopulated(status);
      report("the view is unpopulated" + reason, command);
    } else if (status.failure && status.failure->view == status.view &&
               status.declaration.refresh_every != 0) {
      report("the view's scheduled refresh failed: " + describeFailure(status),
             callOn("refresh_stale", status.view) + " -- tries again now; correcting the cause is enough");
    } else if (status.failure) {
      report(std::string("the view is ") +
                 (status.state == catalog::State::Paused ? "paused, and was " : "") +
                 "in error: " + describeFailure(status),
             callOn("resume", status.failure->view) + " -- tries again; correcting the cause is enough");
    } else if (status.state == catalog::State::Paused) {
      report("the view is paused", callOn("resume", status.view));
    } else if (const Oid cause = status.held_by) {
      report("the view is held back by " + pg::quotedRelationName(cause) +
                 (pg::isPopulated(cause) ? ", which is paused" : ", which is unpopulated"),
             pg::isPopulated(cause) ? callOn("resume", cause) : refreshCommand(cause));
    } else if (OidIsValid(status.blocked_on)) {
      report("the view is waiting for a lock on " + pg::quotedRelationName(status.blocked_on),
             "SELECT pid, mode FROM pg_locks WHERE granted AND database = " + std::to_string(MyDatabaseId) +
                 " AND relation = " + std::to_string(status.blocked_on) + "; -- end that transaction");
    } else if (lag > kWorryingLag + status.declaration.max_lag) {
      report("the view is " + std::to_string(lag / pg::kSecond) + " s behind", kShowWorkers);
    }
  }

  // An earlier release may have accepted it, or its rules may fail.
  void examineStrategy(const view::Status& status) {
    if (!status.declaration.require_incremental || view::isIncremental(status)) return;
    const std::string name = pg::qualifiedRelationName(status.view);
    add("view", name, "the view has kept.require_incremental, but a change may read all of its input",
        "SELECT kept.explain(" + pg::quoteLiteral(name) + ");");
  }

  void examineKeys(Oid view) {
    for (const view::KeyState& state : view::recordedKeys(view)) {
      if (!state.record.since || !pg::isPopulated(view)) continue;
      add("key", pg::qualifiedRelationName(view),
          "key (" + catalog::columnList(catalog::columnsOf(view), state.key.columns) +
              ") is unconfirmed: " + state.record.reason,
          callOn("replan", view) + " -- once that is mended");
    }
  }

  void examineSinks() {
    const char* ailing =
        "SELECT name, matview::text, coalesce(target::text, 'its target'), error, state FROM kept.sinks "
        "WHERE state IN ('error', 'paused')";
    for (const std::vector<std::string>& row : query::selectTexts(ailing, 5))
      reportSink(row[0], "the sink from " + row[1] + " to " + row[2], row[3], row[4] == "paused");
  }

  void reportSink(const std::string& name, const std::string& sink, const std::string& error, bool paused) {
    if (!paused) {
      return add("sink", name, sink + " is in error: " + error,
                 "SELECT * FROM kept.sinks; -- it tries again by itself, so correcting the cause is enough");
    }
    add("sink", name,
        sink +
            " is paused, as its view was restored without data, or it writes to another server and this "
            "database is a copy",
        "CALL kept.repair_sink(" + pg::quoteLiteral(name) + "); -- deletes the rows that the view lacks");
  }

  pg::ResultSet result_;
};

}  // namespace
}  // namespace kept::api

KEPT_FUNCTION(kept_doctor) {
  kept::api::Doctor(fcinfo).examine();
  return 0;
}

#include "maintain/setup.hpp"

#include <climits>

#include "maintain/commit.hpp"
#include "maintain/ddl_guard.hpp"
#include "maintain/server_ddl.hpp"
#include "maintain/upgrade.hpp"
#include "maintain/worker/launcher.hpp"
#include "maintain/worker/round.hpp"
#include "pg/names.hpp"
#include "store/memory_budget.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "replication/slot.h"
#include "utils/varlena.h"
}

namespace kept::maintain {
namespace {

// Only a superuser may learn which other libraries are loaded.
std::string preloadCommand() {
  std::vector<std::string> libraries;
  List* present = NIL;
  if (!superuser())
    return "ALTER SYSTEM SET shared_preload_libraries = 'pg_kept'; -- after the libraries that are there";
  pg::call(SplitDirectoriesString, pg::copyText(shared_preload_libraries_string), ',', &present);
  for (const char* library : pg::each<char>(present)) libraries.push_back(pg::quoteLiteral(library));
  libraries.emplace_back("'pg_kept'");
  return "ALTER SYSTEM SET shared_preload_libraries = " + pg::join(libraries) + ';';
}

void defineSettings() {
  DefineCustomIntVariable("kept.memory_limit", "Memory that a process may use to maintain kept views.",
                          "Beyond it, changes go to temporary files.", &store::memory_limit_kb, 256 * 1024,
                          8 * 1024, MAX_KILOBYTES, PGC_SIGHUP, GUC_UNIT_KB, nullptr, nullptr, nullptr);
  DefineCustomIntVariable("kept.max_retained_wal", "WAL that a worker's replication slot may retain.",
                          "Beyond it, the slot is given up and its views are recomputed. -1 means no limit.",
                          &max_retained_wal_mb, 16 * 1024, -1, INT_MAX, PGC_SIGHUP, GUC_UNIT_MB, nullptr,
                          nullptr, nullptr);
  DefineCustomBoolVariable("kept.recompute_when_cheaper",
                           "Recomputes a view when a batch changes most of its sources.", nullptr,
                           &recompute_when_cheaper, true, PGC_SIGHUP, 0, nullptr, nullptr, nullptr);
  DefineCustomBoolVariable("kept.synchronous_commit",
                           "Makes COMMIT wait until the kept views reflect the transaction.", nullptr,
                           &synchronous_commit_on, false, PGC_USERSET, 0, nullptr, nullptr, nullptr);
  DefineCustomIntVariable("kept.synchronous_commit_timeout",
                          "How long COMMIT waits for kept views before it warns and returns.",
                          "0 means no limit.", &synchronous_commit_timeout_ms, 10000, 0, INT_MAX, PGC_USERSET,
                          GUC_UNIT_MS, nullptr, nullptr, nullptr);
}

}  // namespace

std::vector<SetUpProblem> setUpProblems(catalog::Maintain maintain) {
  std::vector<SetUpProblem> problems;
  const auto add = [&](const std::string& setting, const char* problem, const char* value) {
    problems.push_back({setting, setting + problem, "ALTER SYSTEM SET " + setting + " = " + value + ';'});
  };
  if (!isPreloaded()) {
    problems.push_back(
        {"shared_preload_libraries", "pg_kept is not in shared_preload_libraries", preloadCommand()});
  }
  if (maintain != catalog::Maintain::Async) return problems;
  if (wal_level < WAL_LEVEL_LOGICAL) add("wal_level", " is not logical", "logical");
  if (max_replication_slots == 0) add("max_replication_slots", " is 0", "10");
  if (max_worker_processes < 3) add("max_worker_processes", " leaves no room for a worker", "8");
  return problems;
}

void requireSetUp(catalog::Maintain maintain) {
  std::vector<std::string> problems;
  std::vector<std::string> commands;
  for (const SetUpProblem& found : setUpProblems(maintain)) {
    problems.push_back(found.problem);
    commands.push_back(found.command);
  }
  if (problems.empty()) return;
  pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
             "the server is not set up for pg_kept: " + pg::join(problems, ", and "), "",
             "Run this as a superuser, then restart the server:\n" + pg::join(commands, "\n")});
}

void install() {
  pg::call(defineSettings);
  if (!process_shared_preload_libraries_in_progress) return;
  requestSharedMemory();
  registerLauncher();
  installCommitHooks();
  installServerDdlHook();
  installDdlGuard();
  installUpgradeHook();
}

}  // namespace kept::maintain

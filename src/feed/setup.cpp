#include "feed/setup.hpp"

#include "feed/sync/worker_slot.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "replication/slot.h"
#include "utils/varlena.h"
}

namespace kept::feed {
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

}  // namespace

std::vector<SetUpProblem> setUpProblems(bool for_worker) {
  std::vector<SetUpProblem> problems;
  const auto add = [&](const std::string& setting, const char* problem, const char* value) {
    problems.push_back({setting, setting + problem, "ALTER SYSTEM SET " + setting + " = " + value + ';'});
  };
  if (!isPreloaded()) {
    problems.push_back(
        {"shared_preload_libraries", "pg_kept is not in shared_preload_libraries", preloadCommand()});
  }
  if (!for_worker) return problems;
  if (wal_level < WAL_LEVEL_LOGICAL) add("wal_level", " is not logical", "logical");
  if (max_replication_slots == 0) add("max_replication_slots", " is 0", "10");
  if (max_worker_processes < 3) add("max_worker_processes", " leaves no room for a worker", "8");
  return problems;
}

void requireSetUp(bool for_worker) {
  std::vector<std::string> problems;
  std::vector<std::string> commands;
  for (const SetUpProblem& found : setUpProblems(for_worker)) {
    problems.push_back(found.problem);
    commands.push_back(found.command);
  }
  if (problems.empty()) return;
  pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
             "the server is not set up for pg_kept: " + pg::join(problems, ", and "), "",
             "Run this as a superuser, then restart the server:\n" + pg::join(commands, "\n")});
}

}  // namespace kept::feed

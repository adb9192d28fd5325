#include "maintain/install.hpp"

#include <climits>

#include "maintain/commit.hpp"
#include "maintain/guards/ddl_guard.hpp"
#include "maintain/guards/server_ddl.hpp"
#include "maintain/guards/upgrade.hpp"
#include "maintain/program/environment.hpp"
#include "maintain/read_ahead.hpp"
#include "maintain/worker/launcher.hpp"
#include "maintain/worker/round.hpp"
#include "maintain/worker/wal_limit.hpp"
#include "sinks/home.hpp"
#include "store/memory_budget.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {
namespace {

void defineSettings() {
  DefineCustomIntVariable("kept.memory_limit", "Memory that a process may use to maintain kept views.",
                          "Beyond it, changes go to temporary files.", &store::memory_limit_kb, 256 * 1024,
                          8 * 1024, MAX_KILOBYTES, PGC_SIGHUP, GUC_UNIT_KB, nullptr, nullptr, nullptr);
  DefineCustomIntVariable("kept.max_retained_wal", "WAL that a worker's replication slot may retain.",
                          "Beyond it, or before the disk is nine tenths full, the slot is given up and its "
                          "views are recomputed. -1 means no limit.",
                          &max_retained_wal_mb, 16 * 1024, -1, INT_MAX, PGC_SIGHUP, GUC_UNIT_MB, nullptr,
                          nullptr, nullptr);
  DefineCustomBoolVariable("kept.recompute_when_cheaper",
                           "Recomputes a view when a batch changes most of its sources.", nullptr,
                           &recompute_when_cheaper, true, PGC_SIGHUP, 0, nullptr, nullptr, nullptr);
  DefineCustomBoolVariable("kept.resume_sinks",
                           "Lets sinks to other servers go on by themselves after a promotion.", nullptr,
                           &sinks::resume_after_promotion, false, PGC_SIGHUP, 0, nullptr, nullptr, nullptr);
  DefineCustomBoolVariable("kept.synchronous_commit",
                           "Makes COMMIT wait until the kept views reflect the transaction.", nullptr,
                           &synchronous_commit_on, false, PGC_USERSET, 0, nullptr, nullptr, nullptr);
  DefineCustomIntVariable("kept.synchronous_commit_timeout",
                          "How long COMMIT waits for kept views before it warns and returns.",
                          "0 means no limit.", &synchronous_commit_timeout_ms, 10000, 0, INT_MAX, PGC_USERSET,
                          GUC_UNIT_MS, nullptr, nullptr, nullptr);
}

}  // namespace

void install() {
  pg::call(defineSettings);
  if (!process_shared_preload_libraries_in_progress) return;
  readTimeZoneData();
  requestSharedMemory();
  registerLauncher();
  installCommitHooks();
  installReadAhead();
  installServerDdlHook();
  installDdlGuard();
  installUpgradeHook();
}

}  // namespace kept::maintain

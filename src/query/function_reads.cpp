#include "query/function_reads.hpp"

#include "pg/names.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

struct ReadCheck {
  const std::vector<Oid>& allowed;
  Snapshot snapshot;
  Oid refused = InvalidOid;
};

ReadCheck* read_check = nullptr;
ExecutorStart_hook_type next_start_hook = nullptr;
ExecutorRun_hook_type next_run_hook = nullptr;

[[noreturn]] void refuseRead(Oid relation) {
  pg::raise(
      {ERRCODE_FEATURE_NOT_SUPPORTED,
       "a kept view cannot call a function that reads " + pg::quotedRelationName(relation) + " this way",
       "The function's body does not show the read, so changes to the table cannot be followed.",
       "Join the table in the view's query, or set kept.maintain = 'manual'."});
}

bool readsAtViewsSnapshot() { return read_check != nullptr && read_check->snapshot != nullptr; }

// What follows the query differs between versions. A parallel plan takes the active snapshot.
template <class... Rest>
void runUnderOwnSnapshot(QueryDesc* query, Rest... rest) {
  const bool replaced = readsAtViewsSnapshot();
  if (replaced) PushActiveSnapshot(query->snapshot);
  (next_run_hook != nullptr ? next_run_hook : standard_ExecutorRun)(query, rest...);
  if (replaced) PopActiveSnapshot();
}

// The view's own queries do not pass through the hook.
void checkReads(QueryDesc* query, int flags) {
  for (const auto* entry :
       pg::each<RangeTblEntry>(read_check != nullptr ? query->plannedstmt->rtable : NIL)) {
    if (entry->rtekind != RTE_RELATION || std::ranges::binary_search(read_check->allowed, entry->relid))
      continue;
    pg::entry([&] { refuseRead(read_check->refused = entry->relid); });
  }
  const bool replaces = readsAtViewsSnapshot();
  if (replaces) {
    UnregisterSnapshot(query->snapshot);
    PushCopiedSnapshot(read_check->snapshot);
    query->snapshot = RegisterSnapshot(GetActiveSnapshot());
  }
  (next_start_hook != nullptr ? next_start_hook : standard_ExecutorStart)(query, flags);
  if (replaces) PopActiveSnapshot();
}

}  // namespace

void installFunctionReadCheck() {
  next_start_hook = std::exchange(ExecutorStart_hook, checkReads);
  next_run_hook = ExecutorRun_hook;
  ExecutorRun_hook = runUnderOwnSnapshot;
}

void allowFunctionReads(const std::vector<Oid>& relations, FunctionRef<void()> work) {
  ReadCheck check{relations, !relations.empty() && ActiveSnapshotSet() ? GetActiveSnapshot() : nullptr};
  const pg::Scoped checking(read_check, &check);
  work();
  if (OidIsValid(check.refused)) refuseRead(check.refused);
}

void ignoreFunctionReads(FunctionRef<void()> work) {
  const pg::Scoped unchecked(read_check, nullptr);
  work();
}

}  // namespace kept::query

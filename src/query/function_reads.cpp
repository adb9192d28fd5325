#include "query/function_reads.hpp"

#include <span>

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

[[noreturn]] void refuseRead(Oid relation) {
  pg::raise(
      {ERRCODE_FEATURE_NOT_SUPPORTED,
       "a kept view cannot call a function that reads " + pg::quotedRelationName(relation) + " this way",
       "The function's body does not show the read, so changes to the table cannot be followed.",
       "Join the table in the view's query, or set kept.maintain = 'manual'."});
}

bool seeAlike(const SnapshotData& first, const SnapshotData& second) {
  return first.xmin == second.xmin && first.xmax == second.xmax &&
         std::ranges::equal(std::span(first.xip, first.xcnt), std::span(second.xip, second.xcnt));
}

// The function has pushed the active snapshot for this one query, and will pop it.
void replaceSnapshot(QueryDesc* query, Snapshot snapshot) {
  UnregisterSnapshot(query->snapshot);
  PopActiveSnapshot();
  PushCopiedSnapshot(snapshot);
  query->snapshot = RegisterSnapshot(GetActiveSnapshot());
}

// The view's own queries do not pass through the hook.
void checkReads(QueryDesc* query, int flags) {
  for (const auto* entry :
       pg::each<RangeTblEntry>(read_check != nullptr ? query->plannedstmt->rtable : NIL)) {
    if (entry->rtekind != RTE_RELATION || std::ranges::binary_search(read_check->allowed, entry->relid))
      continue;
    pg::entry([&] { refuseRead(read_check->refused = entry->relid); });
  }
  if (read_check != nullptr && read_check->snapshot != nullptr &&
      !seeAlike(*query->snapshot, *read_check->snapshot))
    replaceSnapshot(query, read_check->snapshot);
  (next_start_hook != nullptr ? next_start_hook : standard_ExecutorStart)(query, flags);
}

}  // namespace

void installFunctionReadCheck() { next_start_hook = std::exchange(ExecutorStart_hook, checkReads); }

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

#include "pg/hooks/writes.hpp"

#include <utility>

#include "pg/postgres.hpp"

namespace kept::pg {
namespace {

ExecutorRun_hook_type next_run = nullptr;
ExecutorFinish_hook_type next_finish = nullptr;
std::vector<void (*)()> on_end;
int open_writes = 0;

bool writesRows(const QueryDesc* query) {
  return query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE;
}

void runCounted(const QueryDesc* query, FunctionRef<void()> body) {
  writesRows(query) ? whileWriting(body) : body();
}

// What follows the query differs between versions.
template <class... Rest>
void runExecutor(QueryDesc* query, Rest... rest) {
  runCounted(query, [&] { (next_run != nullptr ? next_run : standard_ExecutorRun)(query, rest...); });
}

void finishExecutor(QueryDesc* query) {
  runCounted(query, [&] { (next_finish != nullptr ? next_finish : standard_ExecutorFinish)(query); });
  if (!writesRows(query)) return;
  entry([] {
    for (const auto ended : on_end) ended();
  });
}

}  // namespace

void onWritingStatementEnd(void (*ended)()) {
  on_end.push_back(ended);
  if (on_end.size() > 1) return;
  next_run = ExecutorRun_hook;
  ExecutorRun_hook = runExecutor;
  next_finish = std::exchange(ExecutorFinish_hook, finishExecutor);
}

bool isWriting() {
  return open_writes > 0 || DatumGetInt32(call(DirectFunctionCall1Coll, pg_trigger_depth, InvalidOid, 0)) > 0;
}

void whileWriting(FunctionRef<void()> body) {
  ++open_writes;
  PG_TRY();
  { body(); }
  PG_FINALLY();
  { --open_writes; }
  PG_END_TRY();
}

Scoped<int> asWriting() { return {open_writes, open_writes + 1}; }

}  // namespace kept::pg

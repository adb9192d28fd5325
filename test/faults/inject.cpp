// A library for tests that makes one step of a server process fail: an allocation, a write to a temporary
// file, or the first check for interrupts after an allocation. It is preloaded after pg_kept.
//
//   fail_at(step, count, pid)   arms it for that process, or with 0 for every background worker
//   disarm()                    gives what is left of the count: zero or less if the step has failed
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <string_view>

#include "redirect.hpp"

extern "C" {
#include "postgres.h"
// postgres.h comes first.
#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

PG_MODULE_MAGIC;
PGDLLEXPORT void _PG_init();
PG_FUNCTION_INFO_V1(fail_at);
PG_FUNCTION_INFO_V1(disarm);
}

namespace {

enum class Step { None, Palloc, New, TemporaryWrite, Interrupt };

struct Trap {
  std::atomic<Step> step;
  std::atomic<int> pid;
  std::atomic<long> remaining;
};

Trap* trap = nullptr;
MemoryContextMethods real_methods;

// PostgreSQL itself does not expect to fail while it commits, aborts or reports.
bool springs(Step step) {
  if (trap->step != step || (trap->pid != 0 ? trap->pid != MyProcPid : MyBgworkerEntry == nullptr))
    return false;
  if (!IsTransactionState() || !INTERRUPTS_CAN_BE_PROCESSED() || !OidIsValid(MyDatabaseId)) return false;
  return --trap->remaining == 0;
}

template <class... Flags>
void* allocate(MemoryContext context, Size size, Flags... flags) {
  if (context != ErrorContext && springs(Step::Interrupt)) {
    QueryCancelPending = 1;
    InterruptPending = 1;
  }
  // PostgreSQL enters a key for its statistics before it allocates there, so a failure leaves a stale
  // pointer.
  const bool is_spared = context == ErrorContext || std::string_view(context->name) == "PgStat Shared Ref";
  if (is_spared || !springs(Step::Palloc)) return real_methods.alloc(context, size, flags...);
  // From 17 on, the context raises the error itself. pg_kept reads the context's name in the detail.
  if ((((flags & MCXT_ALLOC_NO_OOM) == 0) || ...)) {
    ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
            errdetail("Failed on request of size %zu in memory context \"%s\".", size, context->name));
  }
  return nullptr;
}

void* allocateObject(std::size_t size) {
  if (springs(Step::New)) throw std::bad_alloc();
  return ::operator new(size);
}

bool diskIsFull() {
  if (*my_wait_event_info != WAIT_EVENT_BUFFILE_WRITE || !springs(Step::TemporaryWrite)) return false;
  errno = ENOSPC;
  return true;
}

ssize_t writeOne(int file, const void* bytes, size_t count, off_t offset) {
  return diskIsFull() ? -1 : pwrite(file, bytes, count, offset);
}

int redirectCalls(dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
  const std::string_view file = object->dlpi_name;
  if (file.empty()) redirect(*object, "pwrite", reinterpret_cast<void*>(writeOne));
  if (file.ends_with("/pg_kept.so")) redirect(*object, "_Znwm", reinterpret_cast<void*>(allocateObject));
  return 0;
}

}  // namespace

void _PG_init() {
  trap = new (mmap(nullptr, sizeof(Trap), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Trap{};
  real_methods = *TopMemoryContext->methods;
  overwrite<decltype(real_methods.alloc)>(&TopMemoryContext->methods->alloc, allocate);
  dl_iterate_phdr(redirectCalls, nullptr);
}

Datum fail_at(PG_FUNCTION_ARGS) {
  const std::string_view step = text_to_cstring(PG_GETARG_TEXT_PP(0));
  trap->remaining = PG_GETARG_INT64(1);
  trap->pid = PG_GETARG_INT32(2);
  trap->step = step == "palloc"  ? Step::Palloc
               : step == "new"   ? Step::New
               : step == "write" ? Step::TemporaryWrite
                                 : Step::Interrupt;
  PG_RETURN_VOID();
}

Datum disarm(FunctionCallInfo /*fcinfo*/) {
  trap->step = Step::None;
  PG_RETURN_INT64(trap->remaining);
}

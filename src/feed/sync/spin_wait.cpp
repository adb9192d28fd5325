#include "feed/sync/spin_wait.hpp"

#include <sched.h>

#include "pg/process/process.hpp"

#include "pg/postgres.hpp"

namespace kept::feed {
namespace {

constexpr Timestamp kLongestYield = 600;

WorkerSlot* prompt_worker_slot = nullptr;  // that answered this session's last wait, if it did so promptly
bool waited_since_commit = false;
bool commits_promptly = false;
Timestamp commit_began = 0;

void yieldUntil(Timestamp deadline, FunctionRef<bool()> done) {
  while (!done() && pg::clockNow() < deadline) sched_yield();
}

}  // namespace

void forewarnWorker() noexcept {
  if (!std::exchange(waited_since_commit, false) || prompt_worker_slot == nullptr) return;
  commit_began = pg::clockNow();
  if (!commits_promptly || synchronous_commit == SYNCHRONOUS_COMMIT_OFF) return;
  prompt_worker_slot->forewarned_until = commit_began + kLongestYield;
  if (prompt_worker_slot->listening.exchange(false)) prompt_worker_slot->wake();
}

void noteCommitted() noexcept {
  if (commit_began != 0) commits_promptly = pg::clockNow() < std::exchange(commit_began, 0) + kLongestYield;
}

void yieldUntilServed(const WorkerSlot& worker_slot, SyncRequest sync_request) {
  if (&worker_slot == prompt_worker_slot)
    yieldUntil(pg::clockNow() + kLongestYield, [&] { return worker_slot.served >= sync_request; });
}

void noteAnswer(WorkerSlot& worker_slot, Timestamp asked_at) {
  waited_since_commit = true;
  prompt_worker_slot = pg::clockNow() < asked_at + kLongestYield ? &worker_slot : nullptr;
}

void yieldWhileForewarned(const WorkerSlot& worker_slot, FunctionRef<bool()> has_work) {
  yieldUntil(std::min<Timestamp>(worker_slot.forewarned_until, pg::clockNow() + kLongestYield), has_work);
}

}  // namespace kept::feed

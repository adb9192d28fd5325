#include "feed/sync/spin_wait.hpp"

#include <sched.h>

#include "pg/process/process.hpp"

#include "pg/postgres.hpp"

namespace kept::feed {
namespace {

constexpr Timestamp kLongestYield = 600;

Station* prompt_station = nullptr;  // that answered this session's last wait, if it did so promptly
bool waited_since_commit = false;
bool commits_promptly = false;
Timestamp commit_began = 0;

void yieldUntil(Timestamp deadline, FunctionRef<bool()> done) {
  while (!done() && pg::clockNow() < deadline) sched_yield();
}

}  // namespace

void forewarnWorker() noexcept {
  if (!std::exchange(waited_since_commit, false) || prompt_station == nullptr) return;
  commit_began = pg::clockNow();
  if (!commits_promptly || synchronous_commit == SYNCHRONOUS_COMMIT_OFF) return;
  prompt_station->forewarned_until = commit_began + kLongestYield;
  if (prompt_station->listening.exchange(false)) prompt_station->wake();
}

void noteCommitted() noexcept {
  if (commit_began != 0) commits_promptly = pg::clockNow() < std::exchange(commit_began, 0) + kLongestYield;
}

void yieldUntilServed(const Station& station, Ticket ticket) {
  if (&station == prompt_station)
    yieldUntil(pg::clockNow() + kLongestYield, [&] { return station.served >= ticket; });
}

void noteAnswer(Station& station, Timestamp asked_at) {
  waited_since_commit = true;
  prompt_station = pg::clockNow() < asked_at + kLongestYield ? &station : nullptr;
}

void yieldWhileForewarned(const Station& station, FunctionRef<bool()> has_work) {
  yieldUntil(std::min<Timestamp>(station.forewarned_until, pg::clockNow() + kLongestYield), has_work);
}

}  // namespace kept::feed

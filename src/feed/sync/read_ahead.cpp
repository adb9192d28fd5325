// A transaction of several statements has the worker read what it has logged so far, while it goes on.
// Its commit then leaves little to flush and to decode.
#include "feed/sync/commit.hpp"
#include "feed/sync/worker_slot.hpp"
#include "pg/compat/replication.hpp"
#include "pg/hooks/writes.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "executor/instrument.h"
}

namespace kept::feed {
namespace {

// All in the bytes of WAL that this process has written.
constexpr std::uint64_t kWorthReading = std::uint64_t{32} << 10U;
constexpr std::uint64_t kWorthAskingAgain = std::uint64_t{1} << 10U;
std::uint64_t last_statement_end = 0;
std::uint64_t next_look = 0;

TransactionId last_transaction = InvalidTransactionId;

// Answers whether the transaction has written a source of the worker slot's views.
bool tellIfConcerned(WorkerSlot& worker_slot) {
  bool concerned = false;
  pg::visitWrittenRelations(
      [&](Oid table) { concerned = concerned || worker_slot.watched[bucketOf(table)]; });
  if (!concerned) return false;
  worker_slot.read_ahead = true;
  if (worker_slot.listening.exchange(false)) worker_slot.wake();
  return true;
}

void afterWritingStatement() {
  const std::uint64_t start = std::exchange(last_statement_end, pgWalUsage.wal_bytes);
  if (std::exchange(last_transaction, GetTopTransactionIdIfAny()) != GetTopTransactionIdIfAny())
    next_look = start + kWorthReading;
  // Only at the top level does PostgreSQL list what the whole transaction has written.
  if (last_statement_end < next_look || !IsTransactionBlock() || IsSubTransaction()) return;
  bool told = false;
  for (WorkerSlot& worker_slot : workerSlots())
    told |= worker_slot.database == MyDatabaseId && tellIfConcerned(worker_slot);
  next_look = last_statement_end + (told ? kWorthReading : kWorthAskingAgain);
}

}  // namespace

void installReadAhead() { pg::onWritingStatementEnd(afterWritingStatement); }

}  // namespace kept::feed

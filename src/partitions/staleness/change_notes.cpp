#include "partitions/staleness/change_notes.hpp"

#include "maintain/guards/setup.hpp"
#include "maintain/progress.hpp"
#include "maintain/worker/process.hpp"
#include "maintain/worker/shared.hpp"
#include "partitions/staleness/baseline.hpp"
#include "pg/remembered.hpp"
#include "store/row_format.hpp"

#include "pg/postgres.hpp"

namespace kept::partitions {
namespace {

constexpr std::size_t kMostWrites = 64;
constexpr long kPollMilliseconds = 20;

bool slotWaitsForCaller() {
  if (GetTopTransactionIdIfAny() == InvalidTransactionId) return false;
  LOCKTAG tag;
  SET_LOCKTAG_TRANSACTION(tag, GetTopTransactionIdIfAny());
  return pg::call(LockHasWaiters, &tag, ExclusiveLock, false);
}

// Null if there is no room for the worker.
maintain::Station* defaultStation() {
  maintain::Station* station = maintain::findStation(MyDatabaseId, "");
  return station != nullptr ? station : maintain::pokeWorker(MyDatabaseId, "");
}

// Needs SharedLock. A worker that has left has dropped its slot, and with it every note's validity.
bool hasLeft(const maintain::Station& station) {
  return station.database != MyDatabaseId || station.name.front() != '\0';
}

}  // namespace

void ChangeNote::add(std::vector<Write> writes, const feed::Version& round) {
  std::erase_if(writes, [&](const Write& write) { return floor.sees(write.xid); });
  const auto again = [&](const Write& write) {
    return std::ranges::count(latest, write.xid, &Write::xid) > 0;
  };
  if (std::ranges::all_of(writes, again)) return;  // as after a restart
  if (writes.size() > kMostWrites) {
    *this = {.epoch = epoch, .floor = round, .changed_at = changed_at};
    return;
  }
  earlier = std::exchange(latest, std::move(writes));
}

bool ChangeNote::unchangedSince(const feed::Version& version, std::optional<std::uint64_t> rows) const {
  const auto seen = [&](const Write& write) { return version.sees(write.xid, write.last_change); };
  return (version.includes(floor) || (rows && rows == fingerprint)) && std::ranges::all_of(latest, seen) &&
         std::ranges::all_of(earlier, seen);
}

std::string ChangeNote::packed() const {
  Packer record;
  record << epoch << changed_at << fingerprint << floor << static_cast<std::uint32_t>(latest.size());
  for (const auto* writes : {&latest, &earlier}) {
    for (const Write& write : *writes) record << write.xid << write.last_change;
  }
  return record.bytes();
}

ChangeNote ChangeNote::from(std::string_view bytes) {
  Unpacker record(bytes);
  ChangeNote note;
  std::uint32_t count = 0;
  record >> note.epoch >> note.changed_at >> note.fingerprint >> note.floor >> count;
  while (!record.done()) {
    Write& write = (note.latest.size() < count ? note.latest : note.earlier).emplace_back();
    record >> write.xid >> write.last_change;
  }
  return note;
}

ChangeNotes readChangeNotes() {
  ChangeNotes notes;
  const auto checkpoint = maintain::readCheckpoint("");
  if (!checkpoint) return notes;
  Records(kChangeLedger)
      .forEach(std::nullopt, [&](Oid table, std::string_view /*key*/, std::string_view bytes) {
        if (ChangeNote note = ChangeNote::from(bytes); note.epoch == checkpoint->epoch)
          notes.emplace(table, std::move(note));
      });
  return notes;
}

bool feedIsPossible() {
  return !RecoveryInProgress() && maintain::setUpProblems(catalog::Maintain::Async).empty();
}

NotesAre awaitNotes(std::int64_t timeout, std::int64_t slot_timeout) {
  using maintain::Phase;
  maintain::Station* station = feedIsPossible() ? defaultStation() : nullptr;
  if (station == nullptr) return NotesAre::Unavailable;
  const Timestamp start = maintain::clockNow();
  maintain::Ticket ticket = 0;
  {
    const maintain::SharedLock lock;
    ticket = ++station->requested;
  }
  station->wake();
  const pg::Finally stop([] { maintain::stopAwaiting(); });
  for (;; station->await(kPollMilliseconds)) {
    {
      const maintain::SharedLock lock;
      if (hasLeft(*station)) return NotesAre::Unavailable;
      if (station->served >= ticket) return NotesAre::Current;
    }
    const Phase phase = station->phase;
    if (phase == Phase::NoProcess || phase == Phase::NoSlot) return NotesAre::Unavailable;
    if (phase == Phase::MakingSlot && slotWaitsForCaller()) return NotesAre::BlockedByCaller;
    if (maintain::clockNow() - start >= (phase == Phase::MakingSlot ? slot_timeout : timeout))
      return NotesAre::Late;
  }
}

void awaitStaleness(std::optional<Oid> view, std::int64_t timeout) {
  static pg::Remembered<std::optional<Oid>, bool> needs_notes;
  const auto any_followed = [&] {
    return std::ranges::any_of(view ? std::vector{*view} : catalog::keptViews(),
                               [](Oid each) { return !tablesFollowedFor(each).empty(); });
  };
  if (!needs_notes.to(view, any_followed)) return;
  const NotesAre notes = awaitNotes(timeout, timeout);
  if (notes == NotesAre::BlockedByCaller) {
    pg::raise({ERRCODE_ACTIVE_SQL_TRANSACTION, "kept views cannot catch up while this transaction is open",
               "It has written, and the worker's new replication slot must wait for it to end.",
               "Commit first, then wait."});
  }
  if (notes == NotesAre::Late) {
    pg::raise({ERRCODE_QUERY_CANCELED, "timed out waiting for kept views to catch up",
               "The worker has not yet noted which sources of 'manual' views have changed.",
               "See kept.doctor()."});
  }
}

// Freezing leaves a row's raw xmin as it was, and only a rewrite, which makes a new file, moves a row.
// The bytes count too: after a TRUNCATE, one transaction can put another row in the same place.
std::uint64_t fingerprintOf(Oid table) {
  const pg::OpenRelation relation(table, AccessShareLock);
  return pg::guard([&] {
    std::uint64_t sum = 0;
    TableScanDesc scan = table_beginscan(relation.get(), GetActiveSnapshot(), 0, nullptr);
    while (HeapTuple row = heap_getnext(scan, ForwardScanDirection)) {
      const std::uint64_t place =
          std::uint64_t{ItemPointerGetBlockNumber(&row->t_self)} << 16U | row->t_self.ip_posid;
      const std::uint64_t version =
          store::combineHashes(store::combineHashes(place, 0), HeapTupleHeaderGetRawXmin(row->t_data));
      const std::uint64_t bytes = hashOf({reinterpret_cast<const char*>(row->t_data) + SizeofHeapTupleHeader,
                                          row->t_len - SizeofHeapTupleHeader});
      sum += store::combineHashes(store::combineHashes(store::combineHashes(version, 0), bytes), 1);
    }
    table_endscan(scan);
    return sum;
  });
}

}  // namespace kept::partitions

#include "feed/change_notes.hpp"

#include "catalog/tables/progress.hpp"
#include "feed/setup.hpp"
#include "feed/sync/worker_slot.hpp"
#include "pg/process/process.hpp"
#include "row/row_format.hpp"

#include "pg/postgres.hpp"

namespace kept::feed {
namespace {

constexpr std::size_t kMostWrites = 64;
constexpr long kNotesPollMilliseconds = 20;

// Needs SharedLock. A worker that has left has dropped its slot, and with it every note's validity.
bool hasLeft(const WorkerSlot& worker_slot) {
  return worker_slot.database != MyDatabaseId || !worker_slot.isDefault();
}

}  // namespace

void ChangeNote::add(std::vector<Write> writes, const Version& batch) {
  std::erase_if(writes, [&](const Write& write) { return floor.sees(write.xid); });
  const auto again = [&](const Write& write) {
    return std::ranges::count(latest, write.xid, &Write::xid) > 0;
  };
  if (std::ranges::all_of(writes, again)) return;  // as after a restart
  if (writes.size() > kMostWrites) {
    *this = {.epoch = epoch, .floor = batch, .changed_at = changed_at};
    return;
  }
  earlier = std::exchange(latest, std::move(writes));
}

bool ChangeNote::unchangedSince(const Version& version, std::optional<std::uint64_t> rows) const {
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
  const auto checkpoint = catalog::readCheckpoint("");
  if (!checkpoint) return notes;
  catalog::Records(kChangeTable)
      .forEach(std::nullopt, [&](Oid table, std::string_view /*key*/, std::string_view bytes) {
        if (ChangeNote note = ChangeNote::from(bytes); note.epoch == checkpoint->epoch)
          notes.emplace(table, std::move(note));
      });
  return notes;
}

bool feedIsPossible() { return !RecoveryInProgress() && setUpProblems(/*for_worker=*/true).empty(); }

NotesAre awaitNotes(std::int64_t timeout, std::int64_t slot_timeout) {
  WorkerSlot* worker_slot = feedIsPossible() ? findOrStartWorker("") : nullptr;
  if (worker_slot == nullptr) return NotesAre::Unavailable;
  const Timestamp start = pg::clockNow();
  SyncRequest sync_request = 0;
  {
    const SharedLock lock;
    sync_request = ++worker_slot->requested;
  }
  worker_slot->wake();
  const pg::Finally stop([] { stopAwaiting(); });
  for (;; worker_slot->await(kNotesPollMilliseconds)) {
    {
      const SharedLock lock;
      if (hasLeft(*worker_slot)) return NotesAre::Unavailable;
      if (worker_slot->served >= sync_request) return NotesAre::Current;
    }
    const Phase phase = worker_slot->phase;
    if (phase == Phase::NoProcess || phase == Phase::NoSlot) return NotesAre::Unavailable;
    if (pg::isTask() && worker_slot->pid == 0 && pg::mainTasksAreShutOut()) return NotesAre::Unavailable;
    if (worker_slot->waitsForCaller()) return NotesAre::BlockedByCaller;
    if (pg::clockNow() - start >= (phase == Phase::MakingSlot ? slot_timeout : timeout))
      return NotesAre::Late;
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
          combineHashes(combineHashes(place, 0), HeapTupleHeaderGetRawXmin(row->t_data));
      const std::uint64_t bytes = hashOf({reinterpret_cast<const char*>(row->t_data) + SizeofHeapTupleHeader,
                                          row->t_len - SizeofHeapTupleHeader});
      sum += combineHashes(combineHashes(combineHashes(version, 0), bytes), 1);
    }
    table_endscan(scan);
    return sum;
  });
}

}  // namespace kept::feed

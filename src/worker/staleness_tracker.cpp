#include "worker/staleness_tracker.hpp"

#include "catalog/declaration/declaration.hpp"
#include "catalog/tables/progress.hpp"
#include "catalog/tables/system_table.hpp"
#include "feed/sync/commit.hpp"
#include "pg/process/process.hpp"
#include "view/mode.hpp"

#include "pg/postgres.hpp"

namespace kept::worker {

bool StalenessTracker::needsFeed() {
  if (!outdated_) return !wanted_.empty();
  std::map<Oid, bool> wanted;
  pg::transact([&] {
    if (!feed::feedIsPossible() || !OidIsValid(catalog::systemTableOid(feed::kChangeTable))) return;
    for (const Oid view : catalog::keptViews()) {
      for (const auto& mode : view::modes) {
        for (const auto& [table, fingerprinted] : mode->tablesToTrack(view)) wanted[table] |= fingerprinted;
      }
    }
  });
  wanted_ = std::move(wanted);
  outdated_ = false;
  return !wanted_.empty();
}

// The slot delivers again all that the checkpoint's version does not see.
void StalenessTracker::resume() {
  pg::transact([&] {
    const auto checkpoint = catalog::readCheckpoint("");
    if (!checkpoint) return;
    catalog::Records(feed::kChangeTable)
        .forEach(std::nullopt, [&](Oid table, std::string_view, std::string_view) {
          unsaved_.insert(table);  // which erases one of an earlier slot
        });
    notes_ = feed::readChangeNotes();
    epoch_ = checkpoint->epoch;
    seen_ = checkpoint->version;
  });
}

void StalenessTracker::take(const feed::Backlog& backlog, const VersionPtr& version) {
  if (active_ && !seen_) resume();
  if (!seen_) return;
  const VersionPtr before = std::exchange(seen_, version);
  if (notes_.empty()) return;
  const feed::Span span = backlog.span(before, version);
  for (const Oid table : span.relations()) {
    const auto note = notes_.find(table);
    if (note == notes_.end()) continue;
    std::map<FullXid, Lsn> last_changes;
    for (const auto& [transaction, part] : span.piecesOf(table)) {
      note->second.changed_at = std::max(note->second.changed_at, transaction->commit_time);
      for (const FullXid xid : transaction->xids) {
        if (version->sees(xid)) last_changes[xid] = std::max(last_changes[xid], part->last_write);
      }
    }
    std::vector<feed::ChangeNote::Write> writes;
    for (const auto& [xid, last_change] : last_changes) writes.push_back({xid, last_change});
    note->second.add(std::move(writes), *version);
    unsaved_.insert(table);
  }
}

// A table that is locked gets its note at a later try, and counts as changed until then.
void StalenessTracker::beginNote(Oid table, bool with_fingerprint) {
  feed::ChangeNote note{epoch_, *seen_};
  bool begun = !with_fingerprint;
  const auto scan = [&] {
    if (!pg::call(ConditionalLockRelationOid, table, AccessShareLock)) return;
    const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
    note.floor = Version::of(GetActiveSnapshot());
    pg::reportActivity("starting to follow a source of a 'manual' view");
    if (pg::CachedRow(RELOID, table)) note.fingerprint = feed::fingerprintOf(table);
    begun = true;
  };
  if (const auto error = with_fingerprint ? pg::tryTransact(scan) : std::nullopt) {
    if (error->transient()) return;
    pg::warn(error->report());
    begun = true;
  }
  if (!begun) return;
  notes_.emplace(table, std::move(note));
  unsaved_.insert(table);
}

void StalenessTracker::save() {
  if (!seen_) return;
  std::erase_if(notes_, [&](const auto& entry) {
    if (!wanted_.contains(entry.first)) unsaved_.insert(entry.first);
    return !wanted_.contains(entry.first);
  });
  for (const auto& [table, fingerprinted] : wanted_) {
    if (!notes_.contains(table)) beginNote(table, fingerprinted);
  }
  if (unsaved_.empty()) return;
  pg::transact([&] {
    if (!OidIsValid(catalog::systemTableOid(feed::kChangeTable))) return;
    catalog::Records stored(feed::kChangeTable);
    for (const Oid table : unsaved_)
      notes_.contains(table) ? stored.put(table, "", notes_.at(table).packed()) : stored.erase(table);
    feed::keepCommitQuiet();
  });
  unsaved_.clear();
}

}  // namespace kept::worker

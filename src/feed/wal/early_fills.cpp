#include "feed/wal/early_fills.hpp"

#include <array>

#include "feed/wal/position.hpp"
#include "pg/compat/wal_pages.hpp"
#include "pg/handles.hpp"
#include "pg/locks.hpp"
#include "pg/process/shared_memory.hpp"
#include "row/row_format.hpp"

#include "pg/postgres.hpp"

namespace kept::feed {
namespace {

// Every write to the sources that the fill does not see is logged after `position`, and in these files.
struct EarlyFill {
  Oid view;
  FullXid writer;
  Lsn position;
  std::uint64_t files;
};

// In shared memory, so that no position outlasts its timeline.
struct EarlyFills {
  LWLock* lock;
  std::size_t count = 0;
  std::array<EarlyFill, 4096> latest{};
};
EarlyFills* early_fills = nullptr;

// Nothing if one is gone or locked.
std::optional<std::uint64_t> hashOfFiles(const std::vector<Oid>& sources) {
  std::uint64_t hash = 0;
  for (const Oid source : sources) {
    if (!pg::call(ConditionalLockRelationOid, source, AccessShareLock) || !pg::CachedRow(RELOID, source))
      return std::nullopt;
    const pg::OpenRelation relation(source, NoLock);
    hash = combineHashes(combineHashes(hash, relation->rd_rel->relfilenode), relation->rd_rel->reltablespace);
  }
  return hash;
}

// One that was rolled back to a savepoint may have come after the fill that stands.
std::optional<EarlyFill> findEarlyFill(Oid view, const Version& version) {
  std::optional<EarlyFill> found;
  const pg::SegmentLock lock(early_fills->lock);
  for (const EarlyFill& fill : early_fills->latest) {
    if (fill.view == view && fill.writer == version.writer && fill.position <= version.split &&
        (!found || found->position < fill.position))
      found = fill;
  }
  return found;
}

}  // namespace

void reserveEarlyFills() {
  static constexpr const char* kName = "pg_kept early fills";
  pg::reserveSharedMemory({kName, [] { return sizeof(EarlyFills); },
                           [](void* space, bool is_new) {
                             early_fills = static_cast<EarlyFills*>(space);
                             if (is_new) new (space) EarlyFills{pg::lockOfSegment(kName)};
                           }});
}

// With no other writer about, none can have written before the position and commit after the snapshot.
void noteEarlyFill(Oid view, const std::vector<Oid>& sources) {
  if (early_fills == nullptr) return;
  const Lsn position = insertPosition();
  const auto files = hashOfFiles(sources);
  if (!files ||
      std::ranges::any_of(sources, [](Oid source) { return !pg::lockersOf(source, ShareLock).empty(); }))
    return;
  const EarlyFill fill{view, currentXid(), position, *files};
  const pg::SegmentLock lock(early_fills->lock);
  early_fills->latest.at(early_fills->count++ % early_fills->latest.size()) = fill;
}

std::set<Oid> unchangedSinceFill(const std::map<Oid, FilledView>& views, Lsn end) {
  std::map<Oid, Lsn> positions;
  std::set<Oid> sources;
  Lsn start = end;
  for (const auto& [view, filled] : views) {
    const auto fill = findEarlyFill(view, *filled.version);
    if (!fill || fill->position > end || hashOfFiles(filled.sources) != fill->files) continue;
    positions[view] = fill->position;
    start = std::min(start, fill->position);
    sources.insert(filled.sources.begin(), filled.sources.end());
  }
  std::map<Oid, Lsn> last_writes = pg::lastWritesBetween({sources.begin(), sources.end()}, start, end);
  std::set<Oid> unchanged;
  for (const auto& entry : positions) {
    const auto is_unchanged = [&](Oid source) { return last_writes[source] <= entry.second; };
    if (std::ranges::all_of(views.at(entry.first).sources, is_unchanged)) unchanged.insert(entry.first);
  }
  return unchanged;
}

}  // namespace kept::feed

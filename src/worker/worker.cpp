// A worker's life: it follows the catalog, runs a round whenever a commit concerns one of its views,
// tells the sessions how far it has come, and leaves when there is nothing to keep.
#include "feed/sync/spin_wait.hpp"
#include "feed/wal/slot.hpp"
#include "sinks/sink_task.hpp"
#include "sinks/task_process.hpp"
#include "view/keys/key_trust.hpp"
#include "view/lifecycle.hpp"
#include "worker/batch/batch.hpp"
#include "worker/lagging_views.hpp"
#include "worker/recompute/recompute_task.hpp"
#include "worker/replica_identity.hpp"
#include "worker/restore_watch.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "mb/pg_wchar.h"
#include "storage/ipc.h"
#include "storage/latch.h"

PGDLLEXPORT void kept_worker_main(Datum argument);
}

namespace kept::worker {
namespace {

constexpr Timestamp kTick = pg::kSecond;
// After a round the worker lets changes gather for some multiple of what the round took, so that
// under load it leaves the processors to the writers.
constexpr Timestamp kRestFactor = 12;
constexpr Timestamp kLongestRest = 30 * pg::kMillisecond;
constexpr Lsn kWorthDecoding = Lsn{1} << 20U;

void reviewKeysOf(Member& member, bool caught_up) {
  std::optional<view::KeyReview> review;
  const auto error = pg::tryTransaction([&] {
    if (member.tryLock(AccessShareLock)) review = view::reviewKeys(member.view, caught_up);
  });
  if (error && !error->transient()) pg::warn(error->report());
  if (error || !review) return;
  member.keys_due = *review != view::KeyReview::Settled;
  member.keys_hold = *review == view::KeyReview::HoldWrites;
}

bool awaitsLoading(const Member* member) { return member->stale && !member->resting(); }

class Worker {
 public:
  explicit Worker(feed::Station& station)
      : station_(station), roster_(station.name.data()), notes_(station.name.front() == '\0') {}

  void run() {
    while (!finished_) {
      const Timestamp start = pg::clockNow();
      Timestamp next = start + 10 * pg::kMillisecond;
      try {
        next = step();
      } catch (const pg::Error& error) {
        const bool broken = stream_ && stream_->broken();
        if (broken && !error.transient()) feed::dropSlot(slotName());
        if (broken || !error.transient()) throw;
      }
      pg::reportActivity("");
      if (!finished_) wait(next, busy_ ? std::min(kRestFactor * (pg::clockNow() - start), kLongestRest) : 0);
    }
  }

 private:
  [[nodiscard]] std::string slotName() const { return feed::slotName(MyDatabaseId, station_.name.data()); }

  [[nodiscard]] bool settled() const { return identities_.settled() && restores_.settled(); }

  // Returns when the next one is due, if no commit comes first.
  Timestamp step() {
    busy_ = false;
    const std::uint64_t catalog_commits = station_.catalog_commits;
    takeRequests();
    if (followRebuilders(roster_.members())) roster_.lookAgain();
    followCatalog();
    callOffStrayRebuilders(station_, roster_.members());
    if (identities_.adjust(roster_, ticket_ > station_.served)) followCatalog();
    if (std::ranges::none_of(roster_.members(), awaitsLoading))
      station_.catalog_commits_followed = stream_ ? catalog_commits_seen_ : catalog_commits;
    sinks::superviseCourier();
    restores_.step(station_);
    if (!notes_.needsFeed() && !roster_.anyPopulated()) return windDown();
    if (!stream_ && !openStream())
      return pg::clockNow() + (station_.phase == feed::Phase::MakingSlot ? 0 : kTick);
    urge();
    markRecomputes();
    const bool reads_ahead = station_.read_ahead.exchange(false);
    if (reads_ahead) feed::flushAll();

    for (Member* member : roster_.members()) {
      if (member->keys_hold && !member->stale) reviewKeysOf(*member, false);
    }
    const bool tick = pg::clockNow() >= last_tick_ + kTick || ticket_ > station_.served;
    Round round(station_, roster_, *stream_, notes_, written_, tick);
    if (!round.run()) return pg::clockNow() + pg::kMillisecond;
    catalog_commits_seen_ = catalog_commits;
    if (tick) last_tick_ = pg::clockNow();
    takeLateRequests(round);
    // One who has waited for this round is likely to write and wait again.
    busy_ = (round.didWork() || written_.any() || reads_ahead) && ticket_ == station_.served;
    written_.reset();
    startRebuilders(station_, roster_.members(), ticket_);
    trustKeys();
    const bool checkpoint = stream_->checkpointDue() || station_.checkpoint_for > station_.served;
    if (tick || checkpoint) notes_.save();
    if (checkpoint) stream_->checkpoint(roster_);
    publish();
    return nextStep();
  }

  void takeRequests() {
    ticket_ = station_.requested;
    if (const std::uint64_t pokes = station_.pokes; std::exchange(pokes_, pokes) != pokes) {
      roster_.lookAgain();
      if (station_.name.front() == '\0') restores_.lookAgain();
    }
    for (const std::size_t bucket : watched_) {
      const Timestamp since = station_.pending[bucket].load(std::memory_order_relaxed);
      if (since == 0) continue;
      if (station_.taken[bucket] == 0) station_.taken[bucket] = since;
      station_.pending[bucket] = 0;
      written_.set(bucket);
    }
  }

  // A session that commits and then waits draws its ticket during the round for that commit.
  void takeLateRequests(const Round& round) {
    const auto needs_more = [](const Member* member) {
      return !member->inStep() || member->stale || member->keys_due || member->program->readsClock();
    };
    if (station_.requested == ticket_ || !identities_.settled() || notes_.needsFeed() ||
        std::ranges::any_of(roster_.members(), needs_more))
      return;
    const feed::SharedLock lock;
    if (station_.pokes != pokes_ || !round.sawEveryCommit()) return;
    ticket_ = station_.requested;
    station_.urged.reset();
  }

  void followCatalog() {
    roster_.refresh();
    if (std::exchange(edition_, roster_.edition()) == roster_.edition()) return;
    identities_.lookAgain();
    notes_.lookAgain();
    if (stream_) stream_->collector.watch(roster_.watch());
    feed::Buckets read;
    for (const Member* member : roster_.members()) read |= member->buckets;
    watched_.clear();
    for (std::size_t bucket = 0; bucket < feed::kBuckets; ++bucket) {
      station_.watched[bucket] = read[bucket];
      if (read[bucket]) watched_.push_back(bucket);
      if (!read[bucket]) station_.pending[bucket] = station_.taken[bucket] = 0;
    }
  }

  bool openStream() {
    station_.announce();
    stream_ = Stream::open(station_, roster_);
    roster_.lookAgain();
    if (stream_) followCatalog();
    return stream_ != nullptr;
  }

  void urge() {
    feed::Buckets urged;
    if (ticket_ > station_.served) {
      const feed::SharedLock lock;
      urged = std::exchange(station_.urged, {});
    }
    for (auto member = roster_.members().rbegin(); member != roster_.members().rend(); ++member) {
      (*member)->urged = (*member)->urged || (urged.any() && ((*member)->buckets & urged).any());
      for (Member* upstream : (*member)->upstream) upstream->urged = upstream->urged || (*member)->urged;
    }
  }

  // A key that is trusted again may confirm those of the views that read it.
  void trustKeys() {
    std::set<const Member*> reviewed;
    for (Member* member : roster_.members()) {
      if (!member->keys_due && std::ranges::none_of(member->upstream, [&](const Member* upstream) {
            return reviewed.contains(upstream);
          }))
        continue;
      reviewed.insert(member);
      if (!member->declaration.keys.empty() && !member->keys_hold && member->inStep())
        reviewKeysOf(*member, true);
    }
  }

  // No commit has marked what DDL or a lost slot leaves to do, and sessions must not take it for done.
  void markRecomputes() {
    for (const Member* member : roster_.members()) {
      std::atomic<Timestamp>& taken = station_.taken[feed::bucketOf(member->view)];
      if (member->must_recompute && member->turn != Turn::Park && taken == 0) taken = pg::clockNow();
    }
  }

  void publish() {
    const std::vector<feed::Laggard> laggards = takeStock(roster_.members(), stream_.get(), ticket_);
    {
      const feed::SharedLock lock;
      station_.laggard_count = laggards.size();
      std::copy_n(laggards.begin(), std::min(laggards.size(), feed::Station::kMostLaggards),
                  station_.laggard_list.begin());
      station_.version = stream_ ? stream_->lsn : 0;
      station_.served = ticket_;
      station_.phase = feed::Phase::Running;
      station_.error.front() = '\0';
      for (const std::size_t bucket : watched_) station_.taken[bucket].store(0, std::memory_order_relaxed);
    }
    station_.announce();
  }

  [[nodiscard]] Timestamp nextStep() const {
    const Timestamp now = pg::clockNow();
    Timestamp next = std::min(last_tick_ + kTick, now + (settled() ? kTick : 100 * pg::kMillisecond));
    for (const Member* member : roster_.members()) {
      if (member->turn != Turn::Hold || member->rebuilder) continue;
      const Timestamp waited = member->blocked_since != 0 ? now - member->blocked_since : kTick;
      const Timestamp retry = now + std::clamp(waited / 4, pg::kMillisecond, 100 * pg::kMillisecond);
      const Timestamp ripe = std::max(member->not_before, member->behind_since + member->declaration.max_lag);
      next = std::min(next, ripe > now && !member->urged ? ripe : retry);
    }
    return next;
  }

  void wait(Timestamp deadline, Timestamp rest) {
    const auto asked = [&] { return station_.requested > ticket_ || station_.pokes != pokes_; };
    if (rest >= pg::kMillisecond && !asked()) pg::sleepUntil(std::min(deadline, pg::clockNow() + rest));
    station_.listening = true;
    const auto has_work = [&] {
      return asked() || (stream_ && station_.read_ahead) ||
             std::ranges::any_of(watched_, [&](std::size_t bucket) { return station_.pending[bucket] != 0; });
    };
    watchWalUntil(has_work() ? 0 : deadline);
    station_.listening = false;
    feed::yieldWhileForewarned(station_, has_work);
  }

  // A large transaction is best decoded while it is still being written, and no commit announces it.
  void watchWalUntil(Timestamp deadline) {
    while (!pg::sleepUntil(std::min(deadline, pg::clockNow() + (wal_grows_ ? 10 : 100) * pg::kMillisecond)) &&
           pg::clockNow() < deadline) {
      wal_grows_ = stream_ && stream_->unreadBytes() > kWorthDecoding;
      if (!wal_grows_) continue;
      feed::flushAll();
      return;
    }
  }

  Timestamp windDown() {
    if (stream_ || feed::findSlot(slotName())) {
      feed::dropSlot(slotName());
      const bool had_stream = std::exchange(stream_, nullptr) != nullptr;
      pg::transact([&] { catalog::eraseCheckpoint(station_.name.data()); });
      finished_ = had_stream;  // a process decodes through one slot, so the next view gets a new one
    }
    for (Member* member : roster_.members()) member->turn = Turn::Park;
    publish();
    bool supervises = false;  // nobody else would start a courier that has failed to, or has ended
    pg::transact([&] { supervises = sinks::courierIsNeeded(); });
    if (supervises) return pg::clockNow() + pg::kSecond;
    const feed::SharedLock lock;
    if (settled() && station_.pokes == pokes_) {
      station_.latch = nullptr;
      station_.pid = 0;
      station_.database = InvalidOid;
      finished_ = true;
    }
    return pg::clockNow() + 100 * pg::kMillisecond;
  }

  feed::Station& station_;
  Roster roster_;
  NoteTaker notes_;
  std::unique_ptr<Stream> stream_;
  ReplicaIdentities identities_;
  RestoreWatch restores_;
  std::vector<std::size_t> watched_;
  feed::Buckets written_;
  feed::Ticket ticket_ = 0;
  std::uint64_t pokes_ = 0;
  std::uint64_t edition_ = 0;
  std::uint64_t catalog_commits_seen_ = 0;  // by a round, which waits for their invalidations
  Timestamp last_tick_ = 0;
  bool busy_ = false;
  bool wal_grows_ = false;
  bool finished_ = false;
};

void noteError(feed::Station& station, const char* message) {
  const int length = pg_mbcliplen(message, static_cast<int>(std::strlen(message)),
                                  static_cast<int>(station.error.size()) - 1);
  const feed::SharedLock lock;
  strlcpy(station.error.data(), message, length + 1);
}

// It removes temporary files, which must come before the statistics are shut down.
void leaveErrands(int /*code*/, Datum index) {
  stopRebuilders(feed::stations()[index]);
  stopRestorer();
}

void leaveStation(int code, Datum index) {
  feed::Station& station = feed::stations()[index];
  if (const feed::SharedLock lock; station.pid == MyProcPid) {
    station.phase =
        code == 0 || feed::isSuspended(station.database) ? feed::Phase::Starting : feed::Phase::Stopped;
    station.latch = nullptr;
    station.pid = 0;
  }
  station.announce();
  feed::wakeLauncher();
}

bool enterStation(feed::Station& station, Oid database) {
  const feed::SharedLock lock;
  if (station.database != database || station.pid != 0 || feed::isSuspended(database)) return false;
  station.pid = MyProcPid;
  station.latch = MyLatch;
  station.phase = feed::Phase::Starting;
  return true;
}

}  // namespace
}  // namespace kept::worker

void kept_worker_main(Datum argument) {
  using namespace kept::worker;  // NOLINT(google-build-using-namespace)
  kept::pg::entry([&] {
    kept::feed::Station& station = kept::feed::stations()[argument];
    if (!enterStation(station, kept::pg::childDatabase())) return;
    kept::pg::call(on_shmem_exit, leaveStation, argument);
    kept::pg::connectChild();
    kept::pg::call(before_shmem_exit, leaveErrands, argument);
    kept::view::readFailedViews();
    try {
      Worker(station).run();
    } catch (const std::exception& error) {
      noteError(station, error.what());
      throw;
    }
  });
}

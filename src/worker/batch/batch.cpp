// A batch is the difference between two snapshots. The round locks what it will read, takes a
// snapshot S, and decodes past it. A view's change is then what S sees and its own version does not,
// and under S its sources are exactly "its version plus that change".
//
// All views go in one transaction with no savepoints. If one of them fails, that is noted, and the
// round starts over.
#include "worker/batch/batch.hpp"

#include "feed/sync/commit.hpp"
#include "pg/compat/replication.hpp"
#include "view/after_write.hpp"
#include "worker/batch/feed_changes.hpp"
#include "worker/batch/time_limit.hpp"
#include "worker/recompute/recompute_task.hpp"

#include "pg/postgres.hpp"

namespace kept::worker {

namespace {

constexpr Lsn kDecodedUnderLocks = Lsn{1} << 20U;
constexpr Timestamp kLongestRecompute = 2 * pg::kSecond;  // for which the slot may stand still
constexpr int kMostSetbacks = 10;

// A function can raise any error, also one that would otherwise be the moment's.
bool keepsRecurring(Member& member, const pg::Error& error) {
  return member.program->signature().has_user_functions && error.code() != ERRCODE_LOCK_NOT_AVAILABLE &&
         ++member.setbacks > kMostSetbacks;
}

}  // namespace

bool Round::run() {
  while (stream_.undecodedBytes() > kDecodedUnderLocks && roster_.knowsAllFills()) {
    pg::reportActivity("decoding");
    const Lsn before = stream_.undecodedBytes();
    pg::transact([&] { stream_.decodeFlushed(); });
    if (stream_.undecodedBytes() > before / 2) break;
  }
  for (;;) {
    at_ = {};
    const auto error = pg::tryTransaction([&] { attempt(); });
    if (!error) break;
    blame(*error);
  }
  if (!at_.put_off) conclude();
  return !at_.put_off;
}

void Round::attempt() {
  for (Member* member : roster_.members()) {
    const bool likely = !member->stale && member->turn != Turn::Park && member->turn != Turn::Hold &&
                        (member->buckets & written_).any();
    if (likely && !member->sieved && member->declaration.max_lag == 0) lock(*member);
  }
  const pg::Finally release([&] { UnregisterSnapshot(at_.snapshot); });
  for (bool locked_more = true; locked_more && !at_.put_off;) {
    takeVersion();
    locked_more = !at_.put_off && decideTurns();
  }
  if (at_.put_off) return;

  const pg::UseSnapshot snapshot(at_.snapshot);
  // Changes hold resources of this transaction, so they must go before it ends, in either way.
  struct Cleared {
    std::vector<Work>& work;
    ~Cleared() {
      for (Work& done : work) done.update.change.reset();
    }
  } const cleared{at_.work};
  for (Member* member : roster_.members()) {
    if (member->turn == Turn::Apply) apply(*member);
  }
  finishWrites();
}

void Round::takeVersion() {
  pg::call(UnregisterSnapshot, std::exchange(at_.snapshot, nullptr));
  at_.snapshot = pg::call(RegisterSnapshot, pg::call(GetTransactionSnapshot));
  at_.version = std::make_shared<Version>(Version::of(at_.snapshot));
  at_.completions = at_.snapshot->snapXactCompletionCount;
  at_.lsn = feed::insertPosition();
  at_.now = pg::clockNow();
  at_.spans.clear();
  at_.put_off = !roster_.knowsAllFills();
  if (at_.put_off) return;
  stream_.catchUpWith(*at_.version);
  roster_.noticeChanges();
}

void Round::apply(Member& member) {
  at_.current = &member;
  engine::Program& program = *member.program;
  Work& work = at_.work.emplace_back(Work{&member, member.progress, {}});
  at_.recomputing = prefersRecompute(member);
  pg::reportActivity((at_.recomputing ? "recomputing " : "maintaining ") + program.name);
  const pg::AsRole owner(program.owner, program.declaration.settings);
  const bool whole = at_.recomputing || !program.recomputedParts().empty();
  const auto should_stop = [&] {
    return holdsUpOthers(member, whole) || (whole && pg::clockNow() > at_.now + kLongestRecompute);
  };
  std::optional<OverrunAlarm> alarm;
  if (mayUseRebuilder(member)) alarm.emplace(any_overran_ ? kLongTurn / 8 : kLongTurn, should_stop);
  if (at_.recomputing) {
    member.stale = true;  // its states may be new, and a rollback would take them away
    work.update =
        view::recompute(program, work.progress, at_.now, store::Audience::Nobody, view::Rows::Present);
    ++work.progress.recomputes;
  } else if (view::canAdvance(program, member.progress)) {
    FeedChanges changes(spanOf(member), at_.own);
    program.noteChangedRows(changes.rows(program));
    work.update =
        view::advance(program, work.progress, changes, {at_.now, member.clock}, store::Audience::Nobody);
  }
  if (!work.update.change) return;
  if (member.declaration.sinks.empty())
    view::afterWrite({member.view, member.declaration, work.update.change.get()});
  work.progress.hidden_write = currentXid();
  at_.own.xids = {work.progress.hidden_write};
  passOn(*work.update.change, member.view,
         stream_.collector.captureOf(pg::OpenRelation(member.view, NoLock).get()), at_.own);
}

void Round::finishWrites() {
  // What sinks write to tables reaches the views through the feed, so no view may have read it yet.
  bool wrote_tables = false;
  for (Work& work : at_.work) {
    if (!work.update.change || work.member->declaration.sinks.empty()) continue;
    at_.current = work.member;
    const pg::AsRole owner(work.member->program->owner, work.member->declaration.settings);
    wrote_tables |= view::afterWrite({work.member->view, work.member->declaration, work.update.change.get()});
  }
  if (!wrote_tables) feed::keepCommitQuiet();
  if (wrote_tables &&
      !pg::visitWrittenRelations([&](Oid relation) { at_.written.set(feed::bucketOf(relation)); }))
    at_.written.set();

  roster_.noticeChanges();
  for (Work& work : at_.work) {
    Member& member = *work.member;
    at_.current = &member;
    if (member.stale) view::requireSameDefinition(*member.program);
    const catalog::State state = member.prepared() || member.progress.state == catalog::State::Ready
                                     ? catalog::State::Ready
                                     : catalog::State::Hydrating;
    const bool upstream_wrote = std::ranges::any_of(at_.own.parts, [&](const feed::Part& part) {
      return std::ranges::binary_search(member.leaves(), part.relation);
    });
    // A checkpoint speaks only for the views whose progress this worker wrote last.
    work.saved = work.update.wrote || upstream_wrote || state != member.progress.state ||
                 member.declaration.max_lag > 0 || member.progress.epoch != stream_.epoch();
    if (!work.saved) continue;
    at_.version->signAsBatch();
    catalog::Progress& progress = work.progress;
    progress.state = state;
    progress.error = {};
    progress.version = at_.version;
    progress.lsn = at_.lsn;
    progress.epoch = stream_.epoch();
    progress.batches += work.update.wrote ? 1 : 0;
    progress.last_refreshed = at_.now;
    catalog::saveProgress(member.view, progress);
    if (member.failed()) pg::call(CacheInvalidateRelcacheByRelid, member.view);
  }
  at_.current = nullptr;
  at_.completions += GetTopTransactionIdIfAny() != InvalidTransactionId ? 1 : 0;
}

bool Round::sawEveryCommit() const { return at_.completions == pg::completedTransactions(); }

void Round::blame(const pg::Error& error) {
  if (stream_.broken() || at_.current == nullptr) throw pg::Error(error);
  Member& member = *at_.current;
  did_work_ = true;
  if (OverrunAlarm::rang()) {
    member.overran = any_overran_ = true;
  } else if (error.transient() && !keepsRecurring(member, error)) {
    refused_.insert(&member);
    member.stale = member.stale || error.code() == ERRCODE_T_R_SERIALIZATION_FAILURE;
    roster_.lookAgain();
  } else if (!at_.recomputing && !member.must_recompute) {
    view::logFailedBatch(*member.program, error);
    member.must_recompute = true;
  } else if (member.fail(error)) {
    member.must_recompute = false;
    member.behind_since = 0;
    member.version = at_.version;
    member.putOffRetry(pg::clockNow() - at_.now);
    member.urged = false;
  } else {
    refused_.insert(&member);
  }
  roster_.refresh();
  stream_.collector.watch(roster_.watch());
}

void Round::brief(Member& member) {
  const bool upstream_in_step = std::ranges::all_of(member.upstream, &Member::inStep);
  if (!upstream_in_step || !member.program || member.stale || member.keys_hold || member.resting())
    return callOffRebuilder(member);
  Briefing briefing{member.progress.saved_by,
                    member.program->signature().hash,
                    std::make_shared<Version>(at_.version->afterWriter()),
                    at_.lsn,
                    {at_.now, member.clock}};
  // Its snapshot will show what this round's sinks wrote, of which the feed has yet to tell.
  const bool reads_sink = std::ranges::any_of(member.leaves(), [&](Oid leaf) {
    return at_.written[feed::bucketOf(leaf)] && std::ranges::count(member.upstream, leaf, &Member::view) == 0;
  });
  briefing.recompute =
      reads_sink || needsRecompute(member) || !view::canAdvance(*member.program, member.progress);
  briefing.has_dependents = member.has_dependents;
  if (briefing.recompute) return briefRebuilder(member, briefing, nullptr);
  const FeedChanges changes(spanOf(member), at_.own);
  briefRebuilder(member, briefing, &changes);
}

void Round::conclude() {
  for (Work& work : at_.work) {
    Member& member = *work.member;
    const bool recomputed = work.progress.recomputes != member.progress.recomputes;
    if (work.saved) member.progress = std::move(work.progress);
    member.unsaved = !work.saved;
    member.must_recompute = false;
    member.setbacks = 0;
    member.clock = at_.now;
    member.overran = false;
    // Until its tables log old rows, every update would make it recompute.
    member.not_before = recomputed && !member.prepared()
                            ? pg::clockNow() + std::max(pg::kSecond, 3 * member.progress.recompute_time)
                            : 0;
    did_work_ = true;
  }
  for (Member* member : roster_.members()) {
    if (member->rebuilder && member->rebuilder->ready) brief(*member);
  }

  const bool gives_up = stream_.retainsTooMuch();
  std::multimap<Oid, const Version*> behind;
  std::set<Oid> read_by_newcomers;  // forgetting even what one has seen would bar its admission
  for (Member* member : roster_.members()) {
    if (member->turn == Turn::Hold) {
      member->must_recompute = member->must_recompute || (gives_up && member->behind_since != 0);
      if (member->must_recompute || member->failed() || !member->version) continue;
      for (const Oid leaf : member->leaves()) behind.emplace(leaf, member->version.get());
      if (!member->admitted)
        read_by_newcomers.insert(member->progress.leaves.begin(), member->progress.leaves.end());
    } else if (member->turn != Turn::Park || member->failed()) {
      member->version = at_.version;
      member->lsn = member->failed() ? member->lsn : at_.lsn;
      member->behind_since = member->blocked_since = 0;
      member->urged = false;
    }
  }
  const auto needed = [&](const feed::Transaction& transaction, const feed::Part& part) {
    const auto [first, last] = behind.equal_range(part.relation);
    return (!gives_up &&
            (roster_.isFilledFrom(part.relation) || read_by_newcomers.contains(part.relation))) ||
           std::any_of(first, last, [&](const auto& entry) {
             return std::ranges::any_of(
                 transaction.xids, [&](FullXid xid) { return !entry.second->sees(xid, part.last_write); });
           });
  };
  notes_.take(stream_.backlog, at_.version);
  at_.own.commit_lsn = at_.lsn;
  at_.own.commit_time = at_.now;
  stream_.backlog.add(std::move(at_.own));
  stream_.backlog.settle(at_.version, needed);
  if (behind.empty() || gives_up || stream_.checkpointDue()) stream_.backlog.trim(needed);
  stream_.version = at_.version;
  stream_.lsn = at_.lsn;
  if (!at_.work.empty()) stream_.clock = at_.now;
}

}  // namespace kept::worker

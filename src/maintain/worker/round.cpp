// A batch is the difference between two snapshots. The round locks what it will read, takes a
// snapshot S, and decodes past it. A view's change is then what S sees and its own version does not,
// and under S its sources are exactly "its version plus that change".
//
// All views go in one transaction with no savepoints. If one of them fails, that is noted, and the
// round starts over.
#include "maintain/worker/round.hpp"

#include "maintain/after_write.hpp"
#include "maintain/commit.hpp"
#include "maintain/worker/feed_changes.hpp"
#include "maintain/worker/rebuilder.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "optimizer/plancat.h"
}

namespace kept::maintain {

bool recompute_when_cheaper = true;

namespace {

// How long the other views wait for one that is locked, as by vacuum for a moment.
constexpr Timestamp kGrace = 200 * kMillisecond;
constexpr Timestamp kDependentsPatience = 30 * kSecond;
constexpr Lsn kDecodedUnderLocks = Lsn{1} << 20U;
constexpr std::size_t kMostSievedRows = 256;  // beyond it, the rules' own overhead is small
constexpr std::size_t kSmallestRecomputedChange = 100000;
constexpr int kMostSetbacks = 10;
constexpr int kMostRebuilderSetbacks = 3;

bool anyUpstream(const Member& member, bool (*test)(const Member&)) {
  return std::ranges::any_of(member.upstream, [&](const Member* upstream) { return test(*upstream); });
}

bool isOutOfService(const Member& member) {
  return member.turn == Turn::Park || (member.failed() && member.turn != Turn::Apply);
}

double estimatedSourceRows(const Program& program) {
  double total = 0;
  for (const Oid leaf : program.leaves()) {
    BlockNumber pages = 0;
    double rows = 0;
    double visible = 0;
    pg::call(estimate_rel_size, pg::OpenRelation(leaf, NoLock).get(), nullptr, &pages, &rows, &visible);
    total += rows;
  }
  return total;
}

// A function can raise any error, also one that would otherwise be the moment's.
bool keepsRecurring(Member& member, const pg::Error& error) {
  return member.program->signature().has_user_functions && error.code() != ERRCODE_LOCK_NOT_AVAILABLE &&
         ++member.setbacks > kMostSetbacks;
}

}  // namespace

bool Round::run() {
  while (stream_.undecodedBytes() > kDecodedUnderLocks && roster_.knowsAllFills()) {
    reportActivity("decoding");
    const Lsn before = stream_.undecodedBytes();
    transact([&] { stream_.decodeFlushed(); });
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
  at_.version = std::make_shared<feed::Version>(feed::Version::of(at_.snapshot));
  at_.lsn = feed::insertPosition();
  at_.now = clockNow();
  at_.spans.clear();
  at_.put_off = !roster_.knowsAllFills();
  if (at_.put_off) return;
  stream_.catchUpWith(*at_.version);
  roster_.noticeChanges();
}

// Answers whether it took a lock, since a table that was rewritten after a snapshot looks empty under it.
bool Round::decideTurns() {
  const std::size_t locked = at_.locked.size();
  const auto decide = [&] {
    for (Member* member : roster_.members()) member->turn = turnOf(*member);
  };
  decide();
  const auto applies = [](const Member* member) { return member->turn == Turn::Apply; };
  const auto reads_clock = [](const Member* member) {
    return member->turn == Turn::Idle && member->program->readsClock();
  };
  if (!tick_ && std::ranges::any_of(roster_.members(), applies) &&
      std::ranges::any_of(roster_.members(), reads_clock)) {
    tick_ = true;
    decide();
  }
  return at_.locked.size() > locked;
}

Turn Round::turnOf(Member& member) {
  member.wants_rebuilder = false;
  if (member.resting() || anyUpstream(member, isOutOfService)) {
    member.admitted = false;
    member.must_recompute = member.must_recompute || member.failed();
    return Turn::Park;
  }
  if (member.rebuilder) return Turn::Hold;
  if (member.stale) return blocked(member);
  if (!member.program) return Turn::Park;
  if (!std::exchange(member.admitted, true)) {
    const bool covered = member.version && stream_.backlog.covers(*member.version, member.leaves()) &&
                         roster_.seesHiddenWrites(*member.version, member.leaves());
    member.must_recompute = member.must_recompute || !covered;
  }
  const bool due = isDue(member);
  if (anyUpstream(member, [](const Member& upstream) { return upstream.turn == Turn::Hold; }))
    return Turn::Hold;
  if (!due) return member.failed() ? Turn::Park : Turn::Idle;

  const bool gathering =
      member.progress.state == State::Ready && at_.now < member.behind_since + member.declaration.max_lag;
  if (!member.urged && (gathering || at_.now < member.not_before)) return Turn::Hold;
  if (member.keys_hold || refused_.contains(&member) || !lock(member)) return blocked(member);
  member.wants_rebuilder = member.slow && mayUseRebuilder(member) &&
                           (needsRecompute(member) || !member.program->recomputedParts().empty());
  return member.wants_rebuilder ? Turn::Hold : Turn::Apply;
}

bool Round::isDue(Member& member) {
  if (member.failedByChance() && at_.now >= member.not_before) member.must_recompute = true;
  if (member.behind_since != 0) return true;
  const bool due_anyway =
      member.must_recompute || (tick_ && member.program->readsClock()) ||
      (member.progress.state == State::Hydrating && member.prepared()) ||
      (member.progress.state == State::Ready && member.progress.epoch != stream_.epoch()) ||
      anyUpstream(member, [](const Member& upstream) { return upstream.turn == Turn::Apply; });
  if (due_anyway) member.behind_since = at_.now;
  if (member.must_recompute) return true;
  if (!due_anyway && isSievedOut(member)) return false;
  const feed::Span& span = spanOf(member);
  for (const Oid leaf : member.leaves()) {
    const auto& pieces = span.piecesOf(leaf);
    if (!pieces.empty())
      member.behind_since = std::min(member.behind_since != 0 ? member.behind_since : at_.now,
                                     pieces.front().transaction->commit_time);
  }
  return member.behind_since != 0;
}

bool Round::isSievedOut(Member& member) {
  Program& program = *member.program;
  FeedChanges changes(spanOf(member), at_.own);
  const std::size_t rows = changes.rows(program);
  if (rows == 0) return false;
  member.sieved = rows <= kMostSievedRows && member.progress.state == State::Ready &&
                  canAdvance(program, member.progress) && changes.describe(program) &&
                  !program.mayConcern(changes);
  member.unsaved = member.unsaved || member.sieved;
  return member.sieved;
}

Turn Round::blocked(Member& member) {
  if (member.blocked_since == 0) member.blocked_since = at_.now;
  at_.put_off =
      at_.put_off || (member.progress.state == State::Ready && at_.now < member.blocked_since + kGrace);
  return Turn::Hold;
}

bool Round::lock(Member& member) {
  return at_.locked.contains(&member) ||
         (member.tryLock(RowExclusiveLock) && at_.locked.insert(&member).second);
}

const feed::Span& Round::spanOf(const Member& member) {
  const auto known = at_.spans.find(member.version.get());
  if (known != at_.spans.end()) return known->second;
  return at_.spans.emplace(member.version.get(), stream_.backlog.span(member.version, at_.version))
      .first->second;
}

bool Round::needsRecompute(Member& member) {
  if (member.must_recompute || member.failed()) return true;
  Program& program = *member.program;
  FeedChanges changes(spanOf(member), at_.own);
  const bool changed =
      std::ranges::any_of(program.sources(), [&](const Source& source) { return changes.changed(source); });
  if (!canAdvance(program, member.progress)) return changed || program.readsClock();
  if (!changes.describe(program)) return true;
  const std::size_t rows = changes.rows(program);
  return recompute_when_cheaper && rows >= kSmallestRecomputedChange &&
         static_cast<double>(rows) > estimatedSourceRows(program);
}

// A rebuilder reads tables as they are now and kept views as they were last written, so it cannot
// serve a view that reads both. And a view that always needs one would never let its dependents move
// while its sources are busy, so the worker does it itself when they have waited long.
bool Round::mayUseRebuilder(const Member& member) const {
  const bool one_version = member.upstream.empty() || member.upstream.size() == member.leaves().size();
  const Timestamp patience = std::max(kDependentsPatience, 10 * member.progress.recompute_time);
  const bool starves =
      !member.progress.incremental && std::ranges::any_of(roster_.members(), [&](const Member* other) {
        return other->behind_since != 0 && at_.now > other->behind_since + patience &&
               std::ranges::count(other->upstream, &member) > 0;
      });
  return roster_.members().size() > 1 && one_version && !starves && rebuildersAvailable() &&
         member.setbacks < kMostRebuilderSetbacks &&
         !anyUpstream(member, [](const Member& upstream) { return upstream.progress.state != State::Ready; });
}

void Round::apply(Member& member) {
  at_.current = &member;
  Program& program = *member.program;
  Work& work = at_.work.emplace_back(Work{&member, member.progress, {}});
  at_.recomputing = needsRecompute(member);
  reportActivity((at_.recomputing ? "recomputing " : "maintaining ") + program.name);
  const pg::AsRole owner(program.owner, program.declaration.settings);
  const RebuildTimer timer((at_.recomputing || !program.recomputedParts().empty()) &&
                           mayUseRebuilder(member));
  if (at_.recomputing) {
    member.stale = true;  // its states may be new, and a rollback would take them away
    work.update = recompute(program, work.progress, at_.now, store::Audience::Nobody, Rows::Present);
    ++work.progress.recomputes;
  } else if (canAdvance(program, member.progress)) {
    FeedChanges changes(spanOf(member), at_.own);
    program.noteChangedRows(changes.rows(program));
    work.update = advance(program, work.progress, changes, {at_.now, member.clock}, store::Audience::Nobody);
  }
  if (!work.update.change) return;
  work.progress.hidden_write = feed::currentXid();
  at_.own.xids = {work.progress.hidden_write};
  passOn(*work.update.change, member.view,
         stream_.collector.captureOf(pg::OpenRelation(member.view, NoLock).get()), at_.own);
}

void Round::finishWrites() {
  // What this writes to tables reaches the views through the feed, so no view may have read it yet.
  bool wrote_tables = false;
  for (Work& work : at_.work) {
    if (!work.update.change) continue;
    at_.current = work.member;
    const pg::AsRole owner(work.member->program->owner, work.member->declaration.settings);
    wrote_tables |= afterWrite({work.member->view, work.member->declaration, work.update.change.get()});
  }
  if (!wrote_tables) keepCommitQuiet();

  roster_.noticeChanges();
  for (Work& work : at_.work) {
    Member& member = *work.member;
    at_.current = &member;
    // Some DDL, such as ATTACH PARTITION, passes our locks, and plans may have seen it.
    if (member.stale && Program::load(member.view, member.declaration)->signature().hash !=
                            member.program->signature().hash) {
      pg::raise({ERRCODE_T_R_SERIALIZATION_FAILURE, "a view's definition changed during a batch"});
    }
    const State state =
        member.prepared() || member.progress.state == State::Ready ? State::Ready : State::Hydrating;
    const bool upstream_wrote = std::ranges::any_of(at_.own.parts, [&](const feed::Part& part) {
      return std::ranges::binary_search(member.leaves(), part.relation);
    });
    // A checkpoint speaks only for the views whose progress this worker wrote last.
    work.saved = work.update.wrote || upstream_wrote || state != member.progress.state ||
                 member.declaration.max_lag > 0 || member.progress.epoch != stream_.epoch();
    if (!work.saved) continue;
    at_.version->writer = feed::currentXid();
    at_.version->split = 1;
    Progress& progress = work.progress;
    progress.state = state;
    progress.error = {};
    progress.version = at_.version;
    progress.lsn = at_.lsn;
    progress.epoch = stream_.epoch();
    progress.batches += work.update.wrote ? 1 : 0;
    progress.last_refreshed = at_.now;
    saveProgress(member.view, progress);
    if (member.failed()) pg::call(CacheInvalidateRelcacheByRelid, member.view);
  }
  at_.current = nullptr;
}

void Round::blame(const pg::Error& error) {
  if (stream_.broken() || at_.current == nullptr) throw pg::Error(error);
  Member& member = *at_.current;
  did_work_ = true;
  if (RebuildTimer::expired()) {
    member.slow = true;
  } else if (error.transient() && !keepsRecurring(member, error)) {
    refused_.insert(&member);
    member.stale = member.stale || error.code() == ERRCODE_T_R_SERIALIZATION_FAILURE;
    roster_.lookAgain();
  } else if (!at_.recomputing && !member.must_recompute) {
    // A change can pair rows that never coexisted, so only the query's own error is the view's.
    pg::log("recomputing materialized view " + member.program->name +
            " after an error in a batch: " + error.what());
    member.must_recompute = true;
  } else if (member.fail(error)) {
    member.must_recompute = false;
    member.behind_since = 0;
    member.version = at_.version;
    member.putOffRetry(clockNow() - at_.now);
    member.urged = false;
  } else {
    refused_.insert(&member);
  }
  roster_.refresh();
  stream_.collector.watch(roster_.watch());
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
    if (recomputed) member.slow = clockNow() - at_.now > kSlowRebuild;
    // Until its tables log old rows, every update would make it recompute.
    member.not_before = recomputed && !member.prepared()
                            ? clockNow() + std::max(kSecond, 3 * member.progress.recompute_time)
                            : 0;
    did_work_ = true;
  }
  const bool gives_up = stream_.retainsTooMuch();
  std::multimap<Oid, const feed::Version*> behind;
  for (Member* member : roster_.members()) {
    if (member->turn == Turn::Hold) {
      member->must_recompute = member->must_recompute || (gives_up && member->behind_since != 0);
      if (member->must_recompute || member->failed() || !member->version) continue;
      for (const Oid leaf : member->leaves()) behind.emplace(leaf, member->version.get());
    } else if (member->turn != Turn::Park || member->failed()) {
      member->version = at_.version;
      member->lsn = member->failed() ? member->lsn : at_.lsn;
      member->behind_since = member->blocked_since = 0;
      member->urged = false;
    }
  }
  const auto needed = [&](const feed::Transaction& transaction, const feed::Part& part) {
    const auto [first, last] = behind.equal_range(part.relation);
    return (!gives_up && roster_.isFilledFrom(part.relation)) ||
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

}  // namespace kept::maintain

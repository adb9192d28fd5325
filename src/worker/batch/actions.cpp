// What a round does with each view: nothing, a batch, a recompute, or handing it to a rebuilder.
#include "catalog/declaration/bindings.hpp"
#include "worker/batch/batch.hpp"
#include "worker/batch/feed_changes.hpp"
#include "worker/recompute/recompute_task.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "optimizer/plancat.h"
}

namespace kept::worker {

bool recompute_when_cheaper = true;

namespace {

// How long the other views wait for one that is locked, as by vacuum for a moment.
constexpr Timestamp kGrace = 200 * pg::kMillisecond;
constexpr Timestamp kDependentsPatience = 30 * pg::kSecond;
constexpr std::size_t kMostSievedRows = 256;  // beyond it, the rules' own overhead is small
constexpr std::size_t kSmallestRecomputedChange = 100000;
constexpr int kMostRebuilderSetbacks = 3;

bool anyUpstream(const Member& member, bool (*test)(const Member&)) {
  return std::ranges::any_of(member.upstream, [&](const Member* upstream) { return test(*upstream); });
}

bool isOutOfService(const Member& member) {
  return member.turn == Turn::Park || (member.failed() && member.turn != Turn::Apply);
}

double estimatedSourceRows(const engine::Program& program) {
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

}  // namespace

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
  // Nothing is retained for a view in error, so the change that corrects it may pass by meanwhile.
  if (member.stale && member.failed()) member.admitted = false;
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

  const bool gathering = member.progress.state == catalog::State::Ready &&
                         at_.now < member.behind_since + member.declaration.max_lag;
  if (!member.urged && (gathering || at_.now < member.not_before)) return Turn::Hold;
  if (member.keys_hold || refused_.contains(&member) || !lock(member)) return blocked(member);
  const bool slow = member.overran ||
                    (member.slow && (prefersRecompute(member) || !member.program->recomputedParts().empty()));
  member.wants_rebuilder = slow && mayUseRebuilder(member);
  member.must_recompute = member.must_recompute || (member.wants_rebuilder && prefersRecompute(member));
  return member.wants_rebuilder ? Turn::Hold : Turn::Apply;
}

bool Round::isDue(Member& member) {
  if (member.failedByChance() && at_.now >= member.not_before) member.must_recompute = true;
  if (member.behind_since != 0) return true;
  const bool due_anyway =
      member.must_recompute || (tick_ && member.program->readsClock()) ||
      (member.progress.state == catalog::State::Hydrating && member.prepared()) ||
      (member.progress.state == catalog::State::Ready && member.progress.epoch != stream_.epoch()) ||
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
  engine::Program& program = *member.program;
  FeedChanges changes(spanOf(member), at_.own);
  const std::size_t rows = changes.rows(program);
  if (rows == 0) return false;
  member.sieved = rows <= kMostSievedRows && member.progress.state == catalog::State::Ready &&
                  view::canAdvance(program, member.progress) && changes.describe(program) &&
                  !program.mayConcern(changes);
  member.unsaved = member.unsaved || member.sieved;
  return member.sieved;
}

Turn Round::blocked(Member& member) {
  if (member.blocked_since == 0) member.blocked_since = at_.now;
  // Whoever applies a replacement holds the target's lock until the replacement has caught up.
  const auto is_taking_over = [&](const Member* other) {
    const std::string& target = other->declaration.replaces;
    return other->urged && !target.empty() && catalog::boundRelation(target) == member.view;
  };
  at_.put_off = at_.put_off ||
                (member.progress.state == catalog::State::Ready && at_.now < member.blocked_since + kGrace &&
                 std::ranges::none_of(roster_.members(), is_taking_over));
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
  engine::Program& program = *member.program;
  FeedChanges changes(spanOf(member), at_.own);
  const bool changed = std::ranges::any_of(
      program.sources(), [&](const engine::Source& source) { return changes.changed(source); });
  if (!view::canAdvance(program, member.progress)) return changed || program.readsClock();
  return !changes.describe(program);
}

// Needs the locks.
bool Round::prefersRecompute(Member& member) {
  if (needsRecompute(member)) return true;
  const std::size_t rows = FeedChanges(spanOf(member), at_.own).rows(*member.program);
  return recompute_when_cheaper && rows >= kSmallestRecomputedChange &&
         static_cast<double>(rows) > estimatedSourceRows(*member.program);
}

// A view that always needs a rebuilder would never let its dependents move while its sources are busy, so
// the worker does it itself when they have waited long.
bool Round::mayUseRebuilder(const Member& member) const {
  const Timestamp patience = std::max(kDependentsPatience, 10 * member.progress.recompute_time);
  const auto starves = [&](const Member* other) {
    return other->behind_since != 0 && at_.now > other->behind_since + patience &&
           std::ranges::count(other->upstream, &member) > 0;
  };
  return roster_.members().size() > 1 && rebuildersAvailable() && member.setbacks < kMostRebuilderSetbacks &&
         !(member.has_dependents && std::ranges::any_of(roster_.members(), starves));
}

// Views of the same tables wait for each other's batches, and so stay at one version. This runs in a
// signal handler, and reads `urged` with no lock, as a hint.
bool Round::holdsUpOthers(const Member& member, bool recomputing) const {
  feed::Buckets awaited = station_.urged.all() ? feed::Buckets() : station_.urged;
  for (std::size_t bucket = 0; bucket < feed::kBuckets; ++bucket) {
    if (station_.pending[bucket] != 0) awaited.set(bucket);
  }
  return std::ranges::any_of(roster_.members(), [&](const Member* other) {
    const bool apart =
        recomputing ? !other->buckets[feed::bucketOf(member.view)] : (other->buckets & member.buckets).none();
    return apart && other->inStep() && (other->turn == Turn::Apply || (other->buckets & awaited).any());
  });
}

}  // namespace kept::worker

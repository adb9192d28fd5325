// What a batch does with each view: nothing, a batch, a recompute, or handing it to a recompute task.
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
constexpr std::size_t kMostPrefilteredRows = 256;  // beyond it, the rules' own overhead is small
constexpr std::size_t kSmallestRecomputedChange = 100000;
constexpr int kMostRecomputeTaskSetbacks = 3;

bool anyUpstream(const WorkerView& view, bool (*test)(const WorkerView&)) {
  return std::ranges::any_of(view.upstream, [&](const WorkerView* upstream) { return test(*upstream); });
}

bool isOutOfService(const WorkerView& view) {
  return view.action == Action::Park || (view.failed() && view.action != Action::Apply);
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
bool Batch::decideActions() {
  const std::size_t locked = at_.locked.size();
  const auto decide = [&] {
    for (WorkerView* view : registry_.views()) view->action = actionFor(*view);
  };
  decide();
  const auto applies = [](const WorkerView* view) { return view->action == Action::Apply; };
  const auto reads_clock = [](const WorkerView* view) {
    return view->action == Action::Idle && view->program->readsClock();
  };
  if (!tick_ && std::ranges::any_of(registry_.views(), applies) &&
      std::ranges::any_of(registry_.views(), reads_clock)) {
    tick_ = true;
    decide();
  }
  return at_.locked.size() > locked;
}

Action Batch::actionFor(WorkerView& view) {
  view.wants_recompute_task = false;
  if (view.resting() || anyUpstream(view, isOutOfService)) {
    view.admitted = false;
    view.must_recompute = view.must_recompute || view.failed();
    return Action::Park;
  }
  if (view.recompute_task) return Action::Hold;
  // Nothing is retained for a view in error, so the change that corrects it may pass by meanwhile.
  if (view.stale && view.failed()) view.admitted = false;
  if (view.stale) return blocked(view);
  if (!view.program) return Action::Park;
  if (!std::exchange(view.admitted, true)) {
    const bool covered = view.version && stream_.backlog.covers(*view.version, view.leaves()) &&
                         registry_.seesHiddenWrites(*view.version, view.leaves());
    view.must_recompute = view.must_recompute || !covered;
  }
  const bool due = isDue(view);
  if (anyUpstream(view, [](const WorkerView& upstream) { return upstream.action == Action::Hold; }))
    return Action::Hold;
  if (!due) return view.failed() ? Action::Park : Action::Idle;

  const bool gathering =
      view.progress.state == catalog::State::Ready && at_.now < view.behind_since + view.declaration.max_lag;
  if (!view.urged && (gathering || at_.now < view.not_before)) return Action::Hold;
  if (view.keys_hold || refused_.contains(&view) || !lock(view)) return blocked(view);
  const bool slow =
      view.timed_out || (view.slow && (prefersRecompute(view) || !view.program->recomputedParts().empty()));
  view.wants_recompute_task = slow && mayUseRecomputeTask(view);
  view.must_recompute = view.must_recompute || (view.wants_recompute_task && prefersRecompute(view));
  return view.wants_recompute_task ? Action::Hold : Action::Apply;
}

bool Batch::isDue(WorkerView& view) {
  if (view.failedByChance() && at_.now >= view.not_before) view.must_recompute = true;
  if (view.behind_since != 0) return true;
  const bool due_anyway =
      view.must_recompute || (tick_ && view.program->readsClock()) ||
      (view.progress.state == catalog::State::Hydrating && view.prepared()) ||
      (view.progress.state == catalog::State::Ready && view.progress.epoch != stream_.epoch()) ||
      anyUpstream(view, [](const WorkerView& upstream) { return upstream.action == Action::Apply; });
  if (due_anyway) view.behind_since = at_.now;
  if (view.must_recompute) return true;
  if (!due_anyway && isFilteredOut(view)) return false;
  const feed::Span& span = spanOf(view);
  for (const Oid leaf : view.leaves()) {
    const auto& pieces = span.piecesOf(leaf);
    if (!pieces.empty())
      view.behind_since = std::min(view.behind_since != 0 ? view.behind_since : at_.now,
                                   pieces.front().transaction->commit_time);
  }
  return view.behind_since != 0;
}

bool Batch::isFilteredOut(WorkerView& view) {
  engine::Program& program = *view.program;
  FeedChanges changes(spanOf(view), at_.own);
  const std::size_t rows = changes.rows(program);
  if (rows == 0) return false;
  view.filtered_out = rows <= kMostPrefilteredRows && view.progress.state == catalog::State::Ready &&
                      view::canAdvance(program, view.progress) && changes.describe(program) &&
                      !program.mayConcern(changes);
  view.unsaved = view.unsaved || view.filtered_out;
  return view.filtered_out;
}

Action Batch::blocked(WorkerView& view) {
  if (view.blocked_since == 0) view.blocked_since = at_.now;
  // Whoever applies a replacement holds the target's lock until the replacement has caught up.
  const auto is_taking_over = [&](const WorkerView* other) {
    const std::string& target = other->declaration.replaces;
    return other->urged && !target.empty() && catalog::boundRelation(target) == view.oid;
  };
  at_.put_off =
      at_.put_off || (view.progress.state == catalog::State::Ready && at_.now < view.blocked_since + kGrace &&
                      std::ranges::none_of(registry_.views(), is_taking_over));
  return Action::Hold;
}

bool Batch::lock(WorkerView& view) {
  return at_.locked.contains(&view) || (view.tryLock(RowExclusiveLock) && at_.locked.insert(&view).second);
}

const feed::Span& Batch::spanOf(const WorkerView& view) {
  const auto known = at_.spans.find(view.version.get());
  if (known != at_.spans.end()) return known->second;
  return at_.spans.emplace(view.version.get(), stream_.backlog.span(view.version, at_.version)).first->second;
}

bool Batch::needsRecompute(WorkerView& view) {
  if (view.must_recompute || view.failed()) return true;
  engine::Program& program = *view.program;
  FeedChanges changes(spanOf(view), at_.own);
  const bool changed = std::ranges::any_of(
      program.sources(), [&](const engine::Source& source) { return changes.changed(source); });
  if (!view::canAdvance(program, view.progress)) return changed || program.readsClock();
  return !changes.describe(program);
}

// Needs the locks.
bool Batch::prefersRecompute(WorkerView& view) {
  if (needsRecompute(view)) return true;
  const std::size_t rows = FeedChanges(spanOf(view), at_.own).rows(*view.program);
  return recompute_when_cheaper && rows >= kSmallestRecomputedChange &&
         static_cast<double>(rows) > estimatedSourceRows(*view.program);
}

// A view that always needs a recompute task would never let its dependents move while its sources are busy,
// so the worker does it itself when they have waited long.
bool Batch::mayUseRecomputeTask(const WorkerView& view) const {
  const Timestamp patience = std::max(kDependentsPatience, 10 * view.progress.recompute_time);
  const auto starves = [&](const WorkerView* other) {
    return other->behind_since != 0 && at_.now > other->behind_since + patience &&
           std::ranges::count(other->upstream, &view) > 0;
  };
  return registry_.views().size() > 1 && recomputeTasksAvailable() &&
         view.setbacks < kMostRecomputeTaskSetbacks &&
         !(view.has_dependents && std::ranges::any_of(registry_.views(), starves));
}

// Views of the same tables wait for each other's batches, and so stay at one version. This runs in a
// signal handler, and reads `urged` with no lock, as a hint.
bool Batch::holdsUpOthers(const WorkerView& view, bool recomputing) const {
  feed::Buckets awaited = worker_slot_.urged.all() ? feed::Buckets() : worker_slot_.urged;
  for (std::size_t bucket = 0; bucket < feed::kBuckets; ++bucket) {
    if (worker_slot_.pending[bucket] != 0) awaited.set(bucket);
  }
  return std::ranges::any_of(registry_.views(), [&](const WorkerView* other) {
    const bool apart =
        recomputing ? !other->buckets[feed::bucketOf(view.oid)] : (other->buckets & view.buckets).none();
    return apart && other->inStep() && (other->action == Action::Apply || (other->buckets & awaited).any());
  });
}

}  // namespace kept::worker

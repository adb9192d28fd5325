#include "worker/lagging_views.hpp"

#include <algorithm>
#include <limits>

#include "pg/postgres.hpp"

namespace kept::worker {
namespace {

const WorkerView* awaitedUpstream(const WorkerView& view) {
  const auto found = std::ranges::find(view.upstream, true, &WorkerView::awaited);
  return found != view.upstream.end() ? *found : nullptr;
}

bool isAwaited(const WorkerView& view) {
  if (view.action == Action::Park) return !view.resting() && awaitedUpstream(view) != nullptr;
  return view.action == Action::Hold || view.progress.state == catalog::State::Hydrating;
}

bool missesChanges(const WorkerView& view, const Stream& stream) {
  const auto misses = [](const WorkerView* upstream) { return upstream->missed_since != 0; };
  if (view.failed() || !view.version || std::ranges::any_of(view.upstream, misses) ||
      !stream.backlog.covers(*view.version, view.leaves()))
    return true;
  const feed::Span span = stream.backlog.span(view.version, stream.version);
  return std::ranges::any_of(view.leaves(), [&](Oid leaf) { return !span.piecesOf(leaf).empty(); });
}

// In its first batch, a worker cannot tell when a view began to fall behind.
void noteMissedChanges(WorkerView& view, const Stream& stream, bool first_batch) {
  if (view.inStep()) view.missed_since = 0;
  if (view.action != Action::Park || view.missed_since != 0 || !missesChanges(view, stream)) return;
  view.missed_since =
      first_batch && view.progress.last_refreshed != 0 ? view.progress.last_refreshed : pg::clockNow();
}

feed::LaggingView describeAwaited(const WorkerView& view) {
  feed::LaggingView lagging_view{view.oid,          view.buckets,    view.served,   view.lsn,
                                 view.behind_since, view.blocked_on, view.lock_mode};
  if (view.stale) lagging_view.buckets.set();  // it may have sources that are not known yet
  if (view.missed_since != 0) lagging_view.since = view.missed_since;
  if (lagging_view.since == 0) lagging_view.since = view.blocked_since;
  if (view.progress.state == catalog::State::Hydrating) lagging_view.served = 0;
  if (view.program && !view.prepared() && !view.stale) {
    lagging_view.blocked_on = view.program->unpreparedTables().front();
    lagging_view.lock_mode = AccessExclusiveLock;
  }
  if (const WorkerView* upstream = awaitedUpstream(view)) {
    const feed::LaggingView cause = describeAwaited(*upstream);
    if (lagging_view.since == 0) lagging_view.since = cause.since;
    if (!OidIsValid(lagging_view.blocked_on))
      std::tie(lagging_view.blocked_on, lagging_view.lock_mode) =
          std::pair(cause.blocked_on, cause.lock_mode);
  }
  return lagging_view;
}

feed::LaggingView describeParked(const WorkerView& view) {
  return {view.oid,   {}, std::numeric_limits<feed::SyncRequest>::max(), view.lsn, view.missed_since,
          InvalidOid, 0};
}

}  // namespace

std::vector<feed::LaggingView> findLaggingViews(const std::vector<WorkerView*>& views, const Stream* stream,
                                                feed::SyncRequest sync_request) {
  static bool first_batch = true;
  std::vector<feed::LaggingView> lagging_views;
  for (WorkerView* view : views) {
    if (stream != nullptr) noteMissedChanges(*view, *stream, first_batch);
    view->awaited = isAwaited(*view);
    if (view->awaited) lagging_views.push_back(describeAwaited(*view));
    if (!view->awaited) view->served = sync_request;
  }
  first_batch = false;
  for (const WorkerView* view : views) {
    if (view->action == Action::Park && !view->awaited &&
        lagging_views.size() < feed::WorkerSlot::kMostLaggingViews)
      lagging_views.push_back(describeParked(*view));
  }
  return lagging_views;
}

}  // namespace kept::worker

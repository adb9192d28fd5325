#include "worker/lagging_views.hpp"

#include <algorithm>
#include <limits>

#include "pg/postgres.hpp"

namespace kept::worker {
namespace {

const Member* awaitedUpstream(const Member& member) {
  const auto found = std::ranges::find(member.upstream, true, &Member::awaited);
  return found != member.upstream.end() ? *found : nullptr;
}

bool isAwaited(const Member& member) {
  if (member.turn == Turn::Park) return !member.resting() && awaitedUpstream(member) != nullptr;
  return member.turn == Turn::Hold || member.progress.state == catalog::State::Hydrating;
}

bool missesChanges(const Member& member, const Stream& stream) {
  const auto misses = [](const Member* upstream) { return upstream->missed_since != 0; };
  if (member.failed() || !member.version || std::ranges::any_of(member.upstream, misses) ||
      !stream.backlog.covers(*member.version, member.leaves()))
    return true;
  const feed::Span span = stream.backlog.span(member.version, stream.version);
  return std::ranges::any_of(member.leaves(), [&](Oid leaf) { return !span.piecesOf(leaf).empty(); });
}

// In its first round, a worker cannot tell when a view began to fall behind.
void noteMissedChanges(Member& member, const Stream& stream, bool first_round) {
  if (member.inStep()) member.missed_since = 0;
  if (member.turn != Turn::Park || member.missed_since != 0 || !missesChanges(member, stream)) return;
  member.missed_since =
      first_round && member.progress.last_refreshed != 0 ? member.progress.last_refreshed : pg::clockNow();
}

feed::Laggard describeAwaited(const Member& member) {
  feed::Laggard laggard{member.view,         member.buckets,    member.served,   member.lsn,
                        member.behind_since, member.blocked_on, member.lock_mode};
  if (member.stale) laggard.buckets.set();  // it may have sources that are not known yet
  if (member.missed_since != 0) laggard.since = member.missed_since;
  if (laggard.since == 0) laggard.since = member.blocked_since;
  if (member.progress.state == catalog::State::Hydrating) laggard.served = 0;
  if (member.program && !member.prepared() && !member.stale) {
    laggard.blocked_on = member.program->unpreparedTables().front();
    laggard.lock_mode = AccessExclusiveLock;
  }
  if (const Member* upstream = awaitedUpstream(member)) {
    const feed::Laggard cause = describeAwaited(*upstream);
    if (laggard.since == 0) laggard.since = cause.since;
    if (!OidIsValid(laggard.blocked_on))
      std::tie(laggard.blocked_on, laggard.lock_mode) = std::pair(cause.blocked_on, cause.lock_mode);
  }
  return laggard;
}

feed::Laggard describeParked(const Member& member) {
  return {member.view, {}, std::numeric_limits<feed::Ticket>::max(), member.lsn, member.missed_since,
          InvalidOid,  0};
}

}  // namespace

std::vector<feed::Laggard> takeStock(const std::vector<Member*>& members, const Stream* stream,
                                     feed::Ticket ticket) {
  static bool first_round = true;
  std::vector<feed::Laggard> laggards;
  for (Member* member : members) {
    if (stream != nullptr) noteMissedChanges(*member, *stream, first_round);
    member->awaited = isAwaited(*member);
    if (member->awaited) laggards.push_back(describeAwaited(*member));
    if (!member->awaited) member->served = ticket;
  }
  first_round = false;
  for (const Member* member : members) {
    if (member->turn == Turn::Park && !member->awaited && laggards.size() < feed::Station::kMostLaggards)
      laggards.push_back(describeParked(*member));
  }
  return laggards;
}

}  // namespace kept::worker

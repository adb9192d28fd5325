// The worker's side.
#include "worker/recompute/recompute_task.hpp"

#include "worker/batch/time_limit.hpp"

#include "pg/postgres.hpp"

namespace kept::worker {
namespace {

Timestamp rebuilders_unavailable_until = 0;

// By errand. One stays after its view is dropped, until its process has ended.
std::array<std::optional<pg::Child>, feed::Station::kMostErrands> rebuilder_processes;

bool isAtWork(const std::optional<pg::Child>& process) { return process && process->running(); }

void startRebuilder(feed::Station& station, std::size_t number, Member& member, feed::Ticket ticket) {
  feed::Errand& errand = station.errands.at(number);
  eraseBriefing(errand.view.exchange(member.view));
  errand.stage = feed::Errand::Stage::Starting;
  const std::optional<pg::Child>& process = rebuilder_processes.at(number) = pg::Child::start(
      "kept_rebuilder_main", "pg_kept rebuilder", "pg_kept rebuilder",
      (&station - feed::stations().data()) * feed::Station::kMostErrands + number, MyDatabaseId);
  if (!process) {
    if (std::ranges::none_of(rebuilder_processes, isAtWork))
      rebuilders_unavailable_until = pg::clockNow() + 5 * pg::kSecond;
    return;
  }
  member.rebuilder = Rebuilder{*process, &errand};
  member.rebuilder_ticket = ticket;
  ++member.setbacks;  // until it is seen to have written
}

}  // namespace

bool rebuildersAvailable() { return pg::clockNow() >= rebuilders_unavailable_until; }

void startRebuilders(feed::Station& station, const std::vector<Member*>& members, feed::Ticket ticket) {
  for (Member* member : members) {
    if (!member->wants_rebuilder || member->rebuilder) continue;
    const auto* const free = std::ranges::find_if_not(rebuilder_processes, isAtWork);
    if (free == rebuilder_processes.end()) return;
    startRebuilder(station, free - rebuilder_processes.begin(), *member, ticket);
  }
}

bool followRebuilders(const std::vector<Member*>& members) {
  bool any_ended = false;
  for (Member* member : members) {
    if (!member->rebuilder) continue;
    Rebuilder& rebuilder = *member->rebuilder;
    rebuilder.ready = rebuilder.errand->stage == feed::Errand::Stage::Ready;
    member->urged = member->urged || rebuilder.ready;  // so that the views which it reads are in step
    if (rebuilder.process.running()) continue;
    if (rebuilder.recomputes_since != 0)
      member->slow = pg::clockNow() - rebuilder.recomputes_since > kLongTurn;
    eraseBriefing(member->view);
    member->rebuilder.reset();
    any_ended = true;
  }
  return any_ended;
}

void briefRebuilder(Member& member, const Briefing& briefing, const FeedChanges* changes) {
  if (!member.rebuilder) return;
  if (const auto error = pg::tryTransact([&] { writeBriefing(*member.program, briefing, changes); })) {
    pg::warn(error->report());
    return callOffRebuilder(member);
  }
  if (briefing.recompute || !member.program->recomputedParts().empty())
    member.rebuilder->recomputes_since = pg::clockNow();
  member.rebuilder->errand->stage = feed::Errand::Stage::Briefed;
}

void callOffRebuilder(Member& member) {
  if (member.rebuilder) member.rebuilder->errand->stage = feed::Errand::Stage::CalledOff;
}

void callOffStrayRebuilders(feed::Station& station, const std::vector<Member*>& members) {
  for (feed::Errand& errand : station.errands) {
    const auto awaits = [&](const Member* member) {
      return member->rebuilder && member->rebuilder->errand == &errand && !member->resting();
    };
    if (errand.stage > feed::Errand::Stage::Ready || std::ranges::any_of(members, awaits)) continue;
    errand.stage = feed::Errand::Stage::CalledOff;
    station.announce();
  }
}

void stopRebuilders(feed::Station& station) {
  for (const std::optional<pg::Child>& process : rebuilder_processes) {
    if (process) process->stop();
  }
  for (feed::Errand& errand : station.errands) eraseBriefing(errand.view.exchange(InvalidOid));
}

}  // namespace kept::worker

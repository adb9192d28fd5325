// The worker's side.
#include "maintain/worker/rebuilder.hpp"

#include "maintain/worker/overrun.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {
namespace {

Timestamp rebuilders_unavailable_until = 0;

// By errand. One stays after its view is dropped, until its process has ended.
std::array<std::optional<Child>, Station::kMostErrands> rebuilder_processes;

bool isAtWork(const std::optional<Child>& process) { return process && process->running(); }

void startRebuilder(Station& station, std::size_t number, Member& member, Ticket ticket) {
  Errand& errand = station.errands.at(number);
  eraseBriefing(errand.view.exchange(member.view));
  errand.stage = Errand::Stage::Starting;
  const std::optional<Child>& process = rebuilder_processes.at(number) =
      Child::start("kept_rebuilder_main", "pg_kept rebuilder", "pg_kept rebuilder",
                   (&station - stations().data()) * Station::kMostErrands + number, MyDatabaseId);
  if (!process) {
    if (std::ranges::none_of(rebuilder_processes, isAtWork))
      rebuilders_unavailable_until = clockNow() + 5 * kSecond;
    return;
  }
  member.rebuilder = Rebuilder{*process, &errand};
  member.rebuilder_ticket = ticket;
  ++member.setbacks;  // until it is seen to have written
}

}  // namespace

bool rebuildersAvailable() { return clockNow() >= rebuilders_unavailable_until; }

void startRebuilders(Station& station, const std::vector<Member*>& members, Ticket ticket) {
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
    rebuilder.ready = rebuilder.errand->stage == Errand::Stage::Ready;
    member->urged = member->urged || rebuilder.ready;  // so that the views which it reads are in step
    if (rebuilder.process.running()) continue;
    if (rebuilder.recomputes_since != 0) member->slow = clockNow() - rebuilder.recomputes_since > kLongTurn;
    eraseBriefing(member->view);
    member->rebuilder.reset();
    any_ended = true;
  }
  return any_ended;
}

void briefRebuilder(Member& member, const Briefing& briefing, const FeedChanges* changes) {
  if (!member.rebuilder) return;
  if (const auto error = tryTransact([&] { writeBriefing(*member.program, briefing, changes); })) {
    pg::warn(error->report());
    return callOffRebuilder(member);
  }
  if (briefing.recompute || !member.program->recomputedParts().empty())
    member.rebuilder->recomputes_since = clockNow();
  member.rebuilder->errand->stage = Errand::Stage::Briefed;
}

void callOffRebuilder(Member& member) {
  if (member.rebuilder) member.rebuilder->errand->stage = Errand::Stage::CalledOff;
}

void callOffStrayRebuilders(Station& station, const std::vector<Member*>& members) {
  for (Errand& errand : station.errands) {
    const auto awaits = [&](const Member* member) {
      return member->rebuilder && member->rebuilder->errand == &errand && !member->resting();
    };
    if (errand.stage > Errand::Stage::Ready || std::ranges::any_of(members, awaits)) continue;
    errand.stage = Errand::Stage::CalledOff;
    station.announce();
  }
}

void stopRebuilders(Station& station) {
  for (const std::optional<Child>& process : rebuilder_processes) {
    if (process) process->stop();
  }
  for (Errand& errand : station.errands) eraseBriefing(errand.view.exchange(InvalidOid));
}

}  // namespace kept::maintain

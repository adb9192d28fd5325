// A turn that takes long runs in a process of its own, so that the worker's other views go on.
//
// The rebuilder locks the view and its sources, takes a snapshot that keeps vacuum back, and says that it
// is ready. The next round briefs it with its own version and the view's change up to that. So the
// rebuilder reads tables and kept views at one version, as the round would have.
#pragma once

#include "worker/recompute/handoff_file.hpp"
#include "worker/worker_view.hpp"

namespace kept::worker {

// False for a while after one could not be started.
bool rebuildersAvailable();

// Starts the rebuilders that are wanted. All that was committed before `ticket` will be in their rows.
void startRebuilders(feed::Station& station, const std::vector<Member*>& members, feed::Ticket ticket);

// Before a round: notes those that are ready. Answers whether any has ended.
bool followRebuilders(const std::vector<Member*>& members);

void briefRebuilder(Member& member, const Briefing& briefing, const FeedChanges* changes);
void callOffRebuilder(Member& member);
// Those whose views have left the worker, or have nothing to be kept: each holds its view's lock.
void callOffStrayRebuilders(feed::Station& station, const std::vector<Member*>& members);

// They must not outlive their worker: one would keep DROP DATABASE waiting.
void stopRebuilders(feed::Station& station);

}  // namespace kept::worker

// The engine of a writer that shares the view with others. A rule reads a group's stored rows before it
// reads anything else of that group. At that moment the group is claimed, and the active snapshot is
// replaced by a newer one. States are reached in the same order by everyone.
#pragma once

#include "engine/engine.hpp"
#include "immediate/session_view.hpp"

namespace kept::immediate {

class ClaimingEngine final : public engine::Engine {
 public:
  ClaimingEngine(SessionView& session_view, engine::SourceChanges* changes)
      : engine::Engine(*session_view.program, changes, {}), session_view_(session_view) {}

  delta::State& state(int number) override;

 private:
  SessionView& session_view_;
  std::map<int, std::unique_ptr<delta::State>> claiming_;
};

// Claims what writers of different groups can share: copies of one row of the view, and targets.
void claimOutput(const SessionView& session_view, delta::Change& change);

}  // namespace kept::immediate

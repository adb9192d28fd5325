// The engine of a writer that shares the view with others. When a rule names its groups, they are claimed,
// and the active snapshot is replaced by a newer one. States are reached in the same order by everyone.
#pragma once

#include "engine/engine.hpp"
#include "immediate/session_view.hpp"

namespace kept::immediate {

class ClaimingEngine final : public engine::Engine {
 public:
  ClaimingEngine(SessionView& session_view, engine::SourceChanges* changes)
      : engine::Engine(*session_view.program, changes, {}), storage_(session_view.program->storage) {}

  void claim(int state, delta::Producer keys) override;

 private:
  const engine::Storage& storage_;
};

// Claims what writers of different groups can share: copies of one row of the view, and targets.
void claimOutput(const SessionView& session_view, delta::Change& change);

}  // namespace kept::immediate

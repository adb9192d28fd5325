// The engine of a writer that shares the view with others. A rule reads a group's stored rows before it
// reads anything else of that group. At that moment the group is claimed, and the active snapshot is
// replaced by a newer one. States are reached in the same order by everyone.
#pragma once

#include "maintain/immediate/keeper.hpp"
#include "maintain/update/engine.hpp"

namespace kept::maintain::immediate {

class ClaimingEngine final : public Engine {
 public:
  ClaimingEngine(Keeper& keeper, SourceChanges* changes)
      : Engine(*keeper.program, changes, {}), keeper_(keeper) {}

  delta::State& state(int number) override;

 private:
  Keeper& keeper_;
  std::map<int, std::unique_ptr<delta::State>> claiming_;
};

// Claims what writers of different groups can share: copies of one row of the view, and targets.
void claimOutput(const Keeper& keeper, delta::Change& change);

}  // namespace kept::maintain::immediate

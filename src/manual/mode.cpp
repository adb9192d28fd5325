#include "manual/mode.hpp"

#include "manual/schedule.hpp"
#include "manual/survey.hpp"

namespace kept::manual {
namespace {

class ManualMode final : public view::Mode {
  [[nodiscard]] catalog::Maintain maintain() const override { return catalog::kManual; }

  // With no version, every target is stale.
  void aroundCompute(Oid view, FunctionRef<VersionPtr()> compute) override {
    eraseBaseline(view);
    NextBaseline next{Inputs(view)};
    if (const VersionPtr version = compute()) replaceBaseline(view, next.at(*version));
  }

  void leave(Oid view, const catalog::Progress& /*progress*/) override { forget(view); }

  void forget(Oid view) override { eraseBaseline(view); }

  void callTasks() override { callRefreshTask(); }

  std::map<Oid, bool> tablesToTrack(Oid view) override { return tablesFollowedFor(view); }
};

}  // namespace

void addMode() { view::modes.push_back(std::make_unique<ManualMode>()); }

}  // namespace kept::manual

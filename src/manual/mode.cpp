#include "manual/mode.hpp"

#include "catalog/tables/system_table.hpp"
#include "feed/change_notes.hpp"
#include "manual/next_baseline.hpp"

namespace kept::manual {
namespace {

class ManualMode final : public view::Mode {
  // With no version, every target is stale.
  void aroundCompute(Oid view, FunctionRef<VersionPtr()> compute) override {
    eraseBaseline(view);
    NextBaseline next(view);
    if (const VersionPtr version = compute()) replaceBaseline(view, next.at(*version));
  }

  void leave(Oid view, const catalog::Progress& /*progress*/) override { forget(view); }

  void forget(Oid view) override {
    if (catalog::systemTableOid(feed::kChangeLedger) != 0) eraseBaseline(view);
  }

  std::map<Oid, bool> tablesToTrack(Oid view) override { return tablesFollowedFor(view); }
};

}  // namespace

void addMode() { view::addMode(catalog::Maintain::Manual, std::make_unique<ManualMode>()); }

}  // namespace kept::manual

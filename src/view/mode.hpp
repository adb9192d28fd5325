// How a view is kept current: by a worker, by its writers, or by hand.
#pragma once

#include <algorithm>
#include <map>

#include "catalog/tables/progress.hpp"
#include "engine/program.hpp"
#include "pg/locks.hpp"

namespace kept::view {

class Mode {
 public:
  virtual ~Mode() = default;

  [[nodiscard]] virtual catalog::Maintain maintain() const = 0;

  // Before a view takes this mode. `check` raises unless it can be kept so.
  virtual void check(const engine::Program& /*program*/, const std::string& /*name*/) {}
  virtual void warn(const catalog::Declaration& /*declaration*/, const std::string& /*name*/) {}
  // Before a statement that will fill a view has written anything of its own.
  virtual void beforeFill(const catalog::Declaration& /*declaration*/) {}
  virtual pg::Locks locksToAttach(Oid /*view*/, const Query* /*query*/) { return {}; }

  // The steps of a refresh, from the outside in. `attach` starts to follow the sources, before the snapshot
  // is taken, and answers whether the program must be compiled again. `compute` gives the rows' version.
  virtual void aroundRefresh(Oid /*view*/, FunctionRef<void()> refresh) { refresh(); }
  virtual bool attach(const engine::Program& /*program*/, const catalog::Progress& /*progress*/) {
    return false;
  }
  virtual void aroundCompute(Oid /*view*/, FunctionRef<VersionPtr()> compute) { compute(); }

  // Every mode is told when a view takes another or none, and when it loses its rows.
  virtual void leave(Oid /*view*/, const catalog::Progress& /*progress*/) {}
  virtual void forget(Oid /*view*/) {}

  // What a database's worker does for the other modes. It tracks which tables change, some of them with a
  // fingerprint, and has views reviewed that may be outdated with no statement to say so.
  virtual std::map<Oid, bool> tablesToTrack(Oid /*view*/) { return {}; }
  virtual bool needsReview() { return false; }
  virtual void reviewAtCommit() {}
  virtual void callTasks() {}  // those that the mode's views need, now or later
};

inline std::vector<std::unique_ptr<Mode>> modes;

inline Mode& modeOf(catalog::Maintain maintain) {
  return **std::ranges::find(modes, maintain, &Mode::maintain);
}
inline Mode& modeOf(const catalog::Declaration& declaration) { return modeOf(declaration.maintain); }

}  // namespace kept::view

// 'async': a worker follows the view's sources in the WAL.
#include <set>

#include "catalog/assignment.hpp"
#include "catalog/former_identity.hpp"
#include "feed/sync/waiting.hpp"
#include "feed/sync/worker_slot.hpp"
#include "feed/wal/early_fills.hpp"
#include "feed/wal/slot.hpp"
#include "pg/names.hpp"
#include "view/mode.hpp"
#include "worker/worker.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "replication/slot.h"
}

namespace kept::worker {
namespace {

void checkWorkerName(const engine::Program& program, const std::string& name) {
  if (program.declaration.worker.empty()) return;
  for (const auto& [view, worker] : catalog::assignWorkers()) {
    if (worker.empty() || worker == program.declaration.worker ||
        !std::ranges::binary_search(program.leaves(), view))
      continue;
    pg::raise({ERRCODE_INVALID_PARAMETER_VALUE,
               "materialized view \"" + name + "\" cannot have a worker of its own",
               "It reads " + pg::quotedRelationName(view) + ", which worker \"" + worker +
                   "\" keeps, and views that read each other share one.",
               "Set kept.worker = " + pg::quoteLiteral(worker) + ", or leave it out."});
  }
}

void checkOldRows(const engine::Program& program) {
  if (program.declaration.old_rows == catalog::OldRows::Automatic) return;
  for (const engine::Source& source : program.sources()) {
    for (const engine::Leaf& leaf : source.leaves) {
      if (source.need != engine::Source::Need::Rows || catalog::logsWholeRows(leaf.relation)) continue;
      const std::string table = pg::quotedRelationName(leaf.relation);
      if (program.declaration.old_rows == catalog::OldRows::Map) {
        pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED, "kept.old_rows = 'map' needs a key of table " + table,
                   "It has no primary key or replica identity.",
                   "Add a primary key, or set kept.old_rows = 'wal'."});
      }
      if (const std::string obstacle = engine::obstacleToWholeRows(leaf.relation); !obstacle.empty()) {
        pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED,
                   "kept.old_rows = 'wal' needs REPLICA IDENTITY FULL on table " + table,
                   "It cannot be set, as " + obstacle + ".", "Leave out kept.old_rows, and a map is used."});
      }
    }
  }
}

// Slots that other views are about to get count as taken.
void warnWithoutSlot(const catalog::Declaration& declaration, const std::string& name) {
  const auto lacks_slot = [](const std::string& worker) {
    return !feed::findSlot(feed::slotName(MyDatabaseId, worker));
  };
  if (!lacks_slot(declaration.worker)) return;
  std::set<std::string> waiting;
  for (const auto& [view, worker] : catalog::assignWorkers()) {
    if (worker != declaration.worker && !declaration.worker.empty() && lacks_slot(worker))
      waiting.insert(worker);
  }
  if (feed::freeSlots() - std::ssize(waiting) > feed::slotsToLeave(declaration.worker)) return;
  pg::warn({ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
            "materialized view \"" + name + "\" will not be kept current until a replication slot is free",
            declaration.worker.empty() ? "All slots are in use."
                                       : "A named worker leaves the server's last two slots free.",
            "Raise max_replication_slots, which is " + std::to_string(max_replication_slots) +
                ", and restart the server."});
}

class AsyncMode final : public view::Mode {
  [[nodiscard]] catalog::Maintain maintain() const override { return catalog::kAsync; }

  void check(const engine::Program& program, const std::string& name) override {
    checkWorkerName(program, name);
    checkOldRows(program);
  }

  void warn(const catalog::Declaration& declaration, const std::string& name) override {
    warnWithoutSlot(declaration, name);
  }

  void beforeFill(const catalog::Declaration& declaration) override {
    feed::awaitSlotForFill(declaration.worker);
  }

  bool attach(const engine::Program& program, const catalog::Progress& /*progress*/) override {
    feed::registerFill(program.leaves());
    feed::noteEarlyFill(program.view, program.leaves());
    return false;
  }
};

}  // namespace

void addMode() { view::modes.push_back(std::make_unique<AsyncMode>()); }

}  // namespace kept::worker

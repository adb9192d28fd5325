#include "view/lifecycle.hpp"

#include <set>

#include "catalog/assignment.hpp"
#include "catalog/former_identity.hpp"
#include "catalog/tables/system_table.hpp"
#include "engine/checks/size_limits.hpp"
#include "engine/program.hpp"
#include "feed/setup.hpp"
#include "feed/sync/commit.hpp"
#include "feed/wal/slot.hpp"
#include "immediate/capture/captured.hpp"
#include "immediate/capture/triggers.hpp"
#include "immediate/limits.hpp"
#include "immediate/review.hpp"
#include "immediate/settle.hpp"
#include "manual/lifecycle.hpp"
#include "pg/hooks/writes.hpp"
#include "pg/names.hpp"
#include "query/expand.hpp"
#include "replace/preparation.hpp"
#include "sinks/sinks.hpp"
#include "store/state/state_relation.hpp"
#include "view/fill.hpp"
#include "view/keys/key_trust.hpp"
#include "view/mixed_reads.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "commands/tablecmds.h"
#include "replication/slot.h"
}

namespace kept::view {
namespace {

using catalog::Maintain;

int chainLength(const std::vector<Oid>& relations, std::map<Oid, int>& known) {
  int longest = 0;
  for (const Oid relation : relations) {
    if (!known.contains(relation)) {
      const auto progress = catalog::isKept(relation) ? catalog::readProgress(relation) : std::nullopt;
      known[relation] = progress ? 1 + chainLength(progress->leaves, known) : 0;
    }
    longest = std::max(longest, known[relation]);
  }
  return longest;
}

void checkUpstream(const engine::Program& program, const std::string& name) {
  std::map<Oid, int> lengths;
  if (chainLength(program.leaves(), lengths) >= engine::kLongestChain)
    engine::refuseAsTooLarge(
        name, "Kept views may be built on each other " + std::to_string(engine::kLongestChain) + " deep.");
  if (program.declaration.maintain != Maintain::Async || program.declaration.worker.empty()) return;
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

void describe(const engine::Program& program, const std::string& name) {
  if (!program.recomputedParts().empty()) {
    pg::notice({.message = "materialized view \"" + name + "\" has a part that is recomputed on a change: " +
                           pg::join(program.recomputedParts(), "; "),
                .hint = "See kept.explain()."});
  }
  std::vector<std::string> tables;
  for (const Oid table : program.unpreparedTables()) tables.push_back(pg::quotedRelationName(table));
  if (tables.size() > 5) tables = {tables.front(), std::to_string(tables.size() - 1) + " more"};
  if (!tables.empty())
    pg::notice({.message = "REPLICA IDENTITY FULL will be set on " + pg::join(tables) +
                           " while a kept view needs it"});
}

// A policy is no part of the rows, which are the owner's.
void describeRowSecurity(const Query* query, const std::string& name) {
  std::set<std::string> tables;
  pg::walk(query::expandViews(query), [&](Node* node, int /*depth*/) {
    const auto* entry = pg::as<RangeTblEntry>(node);
    if (IsA(node, RangeTblEntry) && query::isSource(entry) &&
        pg::CachedRow(RELOID, entry->relid).form<FormData_pg_class>()->relrowsecurity)
      tables.insert(pg::quotedRelationName(entry->relid));
    return true;
  });
  if (tables.empty()) return;
  pg::notice({.message = "row-level security on " + pg::join({tables.begin(), tables.end()}) +
                         " does not apply to readers of materialized view \"" + name + '"',
              .detail = "Any role that may read the view sees all of the rows that its owner sees.",
              .hint = "Grant access through a security_barrier view that filters the rows, or set "
                      "kept.security_invoker."});
}

// Slots that other views are about to get count as taken.
void warnWithoutSlot(const catalog::Declaration& declaration, const std::string& name) {
  const auto lacks_slot = [](const std::string& worker) {
    return !feed::findSlot(feed::slotName(MyDatabaseId, worker));
  };
  if (declaration.maintain != Maintain::Async || !lacks_slot(declaration.worker)) return;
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

// Only the rows can show that a stored subquery fails where the query itself does not.
void describeFirstFill(Oid view, const catalog::Declaration& declaration, const catalog::Progress& progress) {
  if (!progress.stateless) return;
  const std::string name = "materialized view " + pg::quotedRelationName(view);
  const std::string part = "a subquery that fails on a row which the query itself passes over";
  const std::string cure =
      "The server's log has its error. Make the subquery safe for every row of its tables.";
  if (declaration.require_incremental) {
    pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED, name + " cannot be kept incrementally with " + part,
               "The view would be recomputed whole on a change, while that row is there.", cure});
  }
  pg::notice({.message = name + " is recomputed on a change, as it has " + part, .hint = cure});
}

// Without the extension the view would go stale in silence.
void dependOnExtension(Oid view, bool depends) {
  const ObjectAddress dependent{RelationRelationId, view, 0};
  const ObjectAddress extension{ExtensionRelationId, pg::call(get_extension_oid, "pg_kept", false), 0};
  pg::call(deleteDependencyRecordsForSpecific, RelationRelationId, view, DEPENDENCY_NORMAL,
           ExtensionRelationId, extension.objectId);
  if (depends) pg::call(recordDependencyOn, &dependent, &extension, DEPENDENCY_NORMAL);
  pg::call(CommandCounterIncrement);
}

void handOver(Oid view, catalog::Progress& progress) {
  if (progress.saved_by == 0) dependOnExtension(view, true);
  catalog::announceProgress(view, progress);
  feed::notifyWorkerAtCommit();
}

void endImmediate(Oid view, const catalog::Progress& progress) {
  if (!immediate::wasMaintained(progress)) return;
  immediate::refuseIfBuiltOn(view);
  immediate::reviewLater(view);
}

std::uint64_t fillAndHandOver(Oid view, Refresh kind, replace::Preparation* preparation) {
  // A restored view may have no data behind it, even if its dump ends with a REFRESH.
  if (!pg::isPopulated(view) && catalog::requireDeclaration(view).populated) sinks::hold(view);
  catalog::notePopulated(view, true);
  const catalog::Declaration declaration = catalog::requireDeclaration(view);
  catalog::Progress progress = catalog::progressOf(view);
  const bool had_rows = progress.saved_by != 0 && progress.state != catalog::State::Unpopulated;
  if (had_rows) noteOverwrite(view, declaration);
  if (declaration.maintain != Maintain::Immediate) endImmediate(view, progress);
  if (preparation == nullptr || !fillBy(*preparation, view, declaration, progress)) {
    fill(view, declaration, progress, kind);
    progress.recomputes += had_rows ? 1 : 0;
  }
  if (kind == Refresh::Creation) describeFirstFill(view, declaration, progress);
  if (declaration.maintain != Maintain::Async) progress.state = catalog::State::Ready;
  if (declaration.maintain == Maintain::Async && progress.state != catalog::State::Paused)
    progress.state = catalog::State::Hydrating;
  {
    const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
    if (preparation != nullptr) preparation->finish();
    indexKeys(view);
    if (preparation == nullptr) store::dropNeedlessLocator(view, &declaration);
    if (declaration.maintain != Maintain::Manual && !store::findLocator(view, declaration))
      store::createLocator(view);
  }
  handOver(view, progress);
  return progress.rows;
}

}  // namespace

void checkKeepable(const Query* query, const catalog::Declaration& declaration, const std::string& view_name,
                   Oid owner, bool announce) {
  if (declaration.maintain != Maintain::Manual) engine::refuseTooManyRelations(query, view_name);
  if (declaration.maintain != Maintain::Manual || declaration.require_incremental) {
    const pg::AsRole as_owner(owner, declaration.settings);
    const engine::Program program(InvalidOid, query, declaration, view_name);
    checkUpstream(program, view_name);
    if (declaration.maintain == Maintain::Async) checkOldRows(program);
    if (declaration.maintain == Maintain::Immediate) immediate::checkSources(program, view_name);
    feed::requireSetUp(declaration.maintain);
    if (announce) describe(program, view_name);
  }
  feed::requireSetUp(declaration.maintain);
  if (!announce) return;
  const pg::AsRole as_owner(owner, declaration.settings);
  if (!declaration.security_invoker) describeRowSecurity(query, view_name);
  warnWithoutSlot(declaration, view_name);
}

void lockToChange(const std::vector<Oid>& views, int lock_mode, const Query* query, Maintain maintain) {
  pg::Locks locks = pg::locksOn(views, lock_mode);
  if (maintain == Maintain::Immediate)
    std::ranges::copy(immediate::locksToAttach(views.front(), query), std::back_inserter(locks));
  pg::lockTogether(locks);
}

// In the midst of a write, the fill sees rows whose triggers are yet to fire.
std::uint64_t refresh(Oid view, Refresh kind, replace::Preparation* preparation) {
  const bool amid_write = pg::isWriting() || immediate::anyCaptured();
  std::uint64_t rows = 0;
  {
    const pg::Writing writing;
    rows = fillAndHandOver(view, kind, preparation);
  }
  if (amid_write) immediate::recomputeLater(view);
  immediate::settle();
  return rows;
}

void markUnpopulated(Oid view) {
  catalog::Progress progress = catalog::progressOf(view);
  if (immediate::wasMaintained(progress)) immediate::reviewLater(view);
  progress.state = catalog::State::Unpopulated;
  progress.error = {};
  progress.version = nullptr;
  progress.rows = progress.signature = 0;
  store::dropStates(view);
  manual::forgetView(view);
  handOver(view, progress);
}

// Only a worker can notice that the cause has been corrected: an immediate view has no triggers yet.
void markFillFailed(Oid view, const pg::Report& error, bool keepable) {
  catalog::Progress progress = catalog::progressOf(view);
  progress.error = error;
  if (keepable && catalog::requireDeclaration(view).maintain == Maintain::Async) {
    sinks::hold(view);
    markPopulated(view);
    progress.state = catalog::State::Error;
  }
  handOver(view, progress);
}

void declarationChanged(Oid view) {
  catalog::Progress progress = catalog::progressOf(view);
  handOver(view, progress);
}

void markUpgraded(Oid view) { dependOnExtension(view, true); }

void redoAfterUpdate(Oid view) {
  pg::call(LockRelationOid, view, ExclusiveLock);
  if (!catalog::isKept(view)) return;
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  if (pg::isPopulated(view)) catalog::notePopulated(view, true);
  sinks::repairAll(view);
  catalog::Progress progress = catalog::progressOf(view);
  if (catalog::requireDeclaration(view).maintain != Maintain::Async ||
      progress.state == catalog::State::Unpopulated)
    return;
  progress.version = nullptr;
  if (progress.state == catalog::State::Ready) progress.state = catalog::State::Hydrating;
  handOver(view, progress);
}

void release(Oid view) {
  endImmediate(view, catalog::progressOf(view));
  store::dropStates(view);
  store::dropNeedlessLocator(view, nullptr);
  dependOnExtension(view, false);
  forget(view);
}

void forget(Oid view) {
  immediate::reviewLater(view);
  catalog::eraseProgress(view);
  manual::forgetView(view);
  feed::notifyWorkerAtCommit();
}

void checkViewKeepable(Oid view, const catalog::Declaration& declaration, bool announce) {
  checkKeepable(query::storedQuery(view), declaration, pg::relationName(view), pg::relationOwner(view),
                announce);
}

// A server that is not set up for the view yet still gets its rows back.
void checkFirstFill(Oid view) {
  const auto failure =
      pg::trySubtransaction([&] { checkViewKeepable(view, catalog::requireDeclaration(view), false); });
  if (!failure) return;
  if (failure->code() != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE) throw pg::Error(*failure);
  pg::warn(failure->report());
}

std::uint64_t refreshRows(Oid view) {
  pg::call(CheckTableNotInUse, pg::OpenRelation(view, NoLock).get(), "REFRESH MATERIALIZED VIEW");
  distrustUnconfirmedKeys(view);
  return refresh(view, Refresh::Existing);
}

}  // namespace kept::view

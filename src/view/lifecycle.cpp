#include "view/lifecycle.hpp"

#include <set>

#include "catalog/declaration/search_configuration.hpp"
#include "catalog/tables/error_rows.hpp"
#include "engine/body_paths.hpp"
#include "engine/checks/size_limits.hpp"
#include "engine/program.hpp"
#include "feed/setup.hpp"
#include "feed/sync/commit.hpp"
#include "pg/hooks/writes.hpp"
#include "pg/names.hpp"
#include "query/expand.hpp"
#include "store/state/state_relation.hpp"
#include "view/body_dependencies.hpp"
#include "view/keys/key_trust.hpp"
#include "view/mode.hpp"
#include "view/old_snapshots.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_extension.h"
}

namespace kept::view {
namespace {

int chainLength(const std::vector<Oid>& relations, std::map<Oid, int>& known) {
  pg::checkStackDepth();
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

void describe(const engine::Program& program, const std::string& name) {
  if (program.declaration.require_incremental) engine::requireNone(program.slowParts(), name);
  if (!program.slowParts().empty()) {
    pg::notice({.message = "materialized view \"" + name + "\" has a part that is recomputed on a change: " +
                           pg::join(program.slowParts(), "; "),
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
  pg::walk(query::writeOut(query).query, [&](Node* node, int /*depth*/) {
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
  for (const auto& consumer : consumers) consumer->redeclared(view);
  catalog::announceProgress(view, progress);
  feed::notifyWorkerAtCommit();
}

void leaveOtherModes(Oid view, const catalog::Progress& progress, const Mode* taken) {
  for (const auto& mode : modes) {
    if (mode.get() != taken) mode->leave(view, progress);
  }
}

void forgetRows(Oid view) {
  catalog::saveErrorRows(view, {});
  for (const auto& mode : modes) mode->forget(view);
  for (const auto& consumer : consumers) {
    consumer->forget(view);
    consumer->end(view);
  }
}

void noteRestored(Oid view) {
  for (const auto& consumer : consumers) consumer->restored(view);
}

std::uint64_t fillAndIndex(Oid view, Cause cause, PreparedRows* prepared) {
  // A restored view may have no data behind it, even if its dump ends with a REFRESH.
  if (!pg::isPopulated(view) && catalog::requireDeclaration(view).populated) noteRestored(view);
  catalog::notePopulated(view, true);
  const catalog::Declaration declaration = catalog::requireDeclaration(view);
  const catalog::Progress before = catalog::progressOf(view);
  const bool had_rows = before.saved_by != 0 && before.state != catalog::State::Unpopulated;
  if (had_rows) noteOverwrite(view, declaration);
  leaveOtherModes(view, before, &modeOf(declaration));
  if (cause == Cause::Refresh)
    cause = !had_rows ? Cause::FirstFill : prepared != nullptr ? Cause::NewQuery : cause;
  const catalog::Progress progress = fill(view, declaration, before, cause, Save::Announce, prepared);
  if (cause == Cause::Creation) describeFirstFill(view, declaration, progress);
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  if (prepared != nullptr) prepared->finish();
  indexKeys(view);
  if (prepared == nullptr) store::dropNeedlessLocator(view, &declaration);
  if (declaration.maintain.followsChanges() && !store::findLocator(view, declaration))
    store::createLocator(view);
  if (before.saved_by == 0) dependOnExtension(view, true);
  feed::notifyWorkerAtCommit();
  return progress.rows;
}

// Gives the parts that have no rule.
std::vector<std::string> checkQuery(const Query* query, const catalog::Declaration& declaration,
                                    const std::string& view_name, Oid owner, bool announce) {
  Mode& mode = modeOf(declaration);
  if (declaration.maintain.followsChanges() && declaration.refresh_every != 0) {
    pg::raise({ERRCODE_INVALID_PARAMETER_VALUE,
               "materialized view \"" + view_name + "\" cannot have kept.refresh_every",
               "Only a 'manual' view is refreshed on a schedule. Others follow each change.",
               "Set kept.maintain = 'manual', or do without kept.refresh_every."});
  }
  if (declaration.maintain.followsChanges()) engine::refuseTooManyRelations(query, view_name);
  if (declaration.maintain.followsChanges() && announce)
    engine::refuseLongChains(query::expandViews(query), view_name);
  // Not for a view that is there already, whose rows may never come to such a name.
  if (announce) engine::requireFoundNames(query, owner, declaration);
  const pg::AsRole as_owner(owner, declaration.settings);
  std::optional<engine::Program> program;
  if (declaration.maintain.followsChanges() || declaration.require_incremental) {
    program.emplace(InvalidOid, query, declaration, view_name);
    if (view::chainLength(program->leaves()) >= engine::kLongestChain)
      engine::refuseAsTooLarge(view_name, "Kept views may be built on each other " +
                                              std::to_string(engine::kLongestChain) + " deep.");
    mode.check(*program, view_name);
  }
  feed::requireSetUp(declaration.maintain.hasWorker());
  if (announce) {
    if (program) describe(*program, view_name);
    if (!declaration.security_invoker) describeRowSecurity(query, view_name);
    mode.warn(declaration, view_name);
  }
  return program ? program->recomputedParts() : std::vector<std::string>();
}

}  // namespace

int chainLength(const std::vector<Oid>& relations) {
  std::map<Oid, int> known;
  return chainLength(relations, known);
}

void checkKeepable(const Query* query, const catalog::Declaration& declaration, const std::string& view_name,
                   Oid owner, bool announce) {
  const auto parts = checkQuery(query, declaration, view_name, owner, announce);
  if (declaration.require_incremental) engine::requireNone(parts, view_name);
}

void lockToChange(const std::vector<Oid>& views, int lock_mode, const Query* query,
                  catalog::Maintain maintain) {
  pg::Locks locks = pg::locksOn(views, lock_mode);
  std::ranges::copy(modeOf(maintain).locksToAttach(views.front(), query), std::back_inserter(locks));
  pg::lockTogether(locks);
}

std::uint64_t refresh(Oid view, Cause cause, PreparedRows* prepared) {
  std::uint64_t rows = 0;
  modeOf(catalog::requireDeclaration(view)).aroundRefresh(view, [&] {
    const auto writing = pg::asWriting();
    rows = fillAndIndex(view, cause, prepared);
  });
  return rows;
}

void markUnpopulated(Oid view) {
  catalog::Progress progress = catalog::progressOf(view);
  progress.state = catalog::State::Unpopulated;
  progress.error = {};
  progress.version = nullptr;
  progress.rows = progress.signature = 0;
  store::dropStates(view);
  forgetRows(view);
  handOver(view, progress);
}

// Only a worker can notice that the cause has been corrected: an immediate view has no triggers yet.
void markFillFailed(Oid view, const pg::Report& error, bool keepable) {
  catalog::Progress progress = catalog::progressOf(view);
  progress.error = error;
  if (keepable && catalog::requireDeclaration(view).maintain.hasWorker()) {
    noteRestored(view);
    markPopulated(view);
    progress.state = catalog::State::Error;
  }
  handOver(view, progress);
}

void declarationChanged(Oid view) {
  catalog::Progress progress = catalog::progressOf(view);
  handOver(view, progress);
}

void markUpgraded(Oid view) {
  dependOnExtension(view, true);
  if (catalog::requireDeclaration(view).maintain.followsChanges())
    dependOnBodies(view, query::writeOut(query::storedQuery(view)).named);
}

void redoAfterUpdate(Oid view) {
  pg::call(LockRelationOid, view, ExclusiveLock);
  if (!catalog::isKept(view)) return;
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  if (pg::isPopulated(view)) catalog::notePopulated(view, true);
  catalog::dependOnSearchConfiguration(view, catalog::requireDeclaration(view).settings);
  for (const auto& consumer : consumers) consumer->repair(view);
  catalog::Progress progress = catalog::progressOf(view);
  if (!catalog::requireDeclaration(view).maintain.hasWorker() ||
      progress.state == catalog::State::Unpopulated)
    return;
  progress.version = nullptr;
  if (progress.state == catalog::State::Ready) progress.state = catalog::State::Hydrating;
  handOver(view, progress);
}

void release(Oid view) {
  leaveOtherModes(view, catalog::progressOf(view), nullptr);
  store::dropStates(view);
  store::dropNeedlessLocator(view, nullptr);
  dependOnBodies(view, {});
  dependOnExtension(view, false);
  forget(view);
}

void forget(Oid view) {
  catalog::eraseProgress(view);
  forgetRows(view);
  feed::notifyWorkerAtCommit();
}

void checkViewKeepable(Oid view, const catalog::Declaration& declaration, bool announce) {
  const std::string name = pg::relationName(view);
  const auto parts =
      checkQuery(query::storedQuery(view), declaration, name, pg::relationOwner(view), announce);
  // An incremental view must stay so. One from a dump or an earlier release opens as it is.
  if (declaration.require_incremental && catalog::isKept(view) && pg::isPopulated(view) &&
      catalog::progressOf(view).incremental)
    engine::requireNone(parts, name);
}

// A server that is not set up for the view yet still gets its rows back.
void checkFirstFill(Oid view) {
  const auto failure =
      pg::trySubtransaction([&] { checkViewKeepable(view, catalog::requireDeclaration(view), false); });
  if (!pg::tolerate(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, failure)) pg::warn(failure->report());
}

std::uint64_t refreshRows(Oid view) {
  pg::call(CheckTableNotInUse, pg::OpenRelation(view, NoLock).get(), "REFRESH MATERIALIZED VIEW");
  const catalog::Declaration declaration = catalog::requireDeclaration(view);
  if (!pg::isPopulated(view)) modeOf(declaration).beforeFill(declaration);
  distrustUnconfirmedKeys(view);
  return refresh(view, Cause::Refresh);
}

}  // namespace kept::view

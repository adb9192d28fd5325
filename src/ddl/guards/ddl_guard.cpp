// Refuses DDL that would make a kept view impossible to keep, and names the view.
//
// The statement runs first. Then each kept view that it may concern is checked as CREATE would check
// it, so the guard has no rules of its own. No row's rightness rests on it: what it passes over, such
// as a change to a role, puts the view in error when its maintenance next looks at the catalog.
#include <set>

#include "catalog/declaration/bindings.hpp"
#include "catalog/extension_version.hpp"
#include "catalog/families.hpp"
#include "catalog/former_identity.hpp"
#include "catalog/readers.hpp"
#include "ddl/handlers.hpp"
#include "engine/body_paths.hpp"
#include "engine/checks/refusals.hpp"
#include "engine/signature/reach.hpp"
#include "pg/hooks/objects.hpp"
#include "pg/hooks/utility.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "query/expand.hpp"
#include "view/body_dependencies.hpp"
#include "view/lifecycle.hpp"
#include "worker/replica_identity.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_rewrite.h"
}

namespace kept::ddl {
namespace {

// A check must not make the statement wait for, or deadlock with, those that lock other sources.
constexpr int kCheckLockWait = 100;

// What a statement made or altered.
struct Altered {
  std::set<Oid> functions{};
  std::set<Oid> rules{};
  std::set<Oid> children{};              // that gained or lost a parent
  std::map<Oid, std::string> indexes{};  // with their former names
  std::set<Oid> relations{};
};

Altered* altered = nullptr;  // by the innermost statement that is being guarded
void noteAltered(const pg::ObjectChange& change) {
  if (altered == nullptr || change.kind == pg::ObjectChange::Kind::Dropped) return;
  if (change.catalog == ProcedureRelationId) altered->functions.insert(change.object);
  if (change.catalog == RelationRelationId) altered->relations.insert(change.object);
  if (change.catalog == RewriteRelationId) altered->rules.insert(change.object);
  if (change.catalog == InheritsRelationId) altered->children.insert(change.object);
  if (change.catalog == RelationRelationId && change.kind == pg::ObjectChange::Kind::Altered &&
      pg::call(get_rel_relkind, change.object) == RELKIND_INDEX)
    altered->indexes.emplace(change.object, pg::relationName(change.object));
}

// The relation that an ALTER TABLE names, if it has a command of one of these kinds.
Oid alteredBy(const Node* statement, std::initializer_list<AlterTableType> kinds) {
  if (!IsA(statement, AlterTableStmt)) return InvalidOid;
  const auto* alter = pg::as<AlterTableStmt>(statement);
  for (const auto* command : pg::each<AlterTableCmd>(alter->cmds)) {
    if (std::ranges::count(kinds, command->subtype) > 0) return catalog::findRelation(alter->relation);
  }
  return InvalidOid;
}

// Also through operators, aggregates and other functions.
void addRulesCalling(Oid catalog, Oid object, std::set<Oid>& rules, std::set<std::pair<Oid, Oid>>& seen) {
  pg::checkStackDepth();
  if (catalog == RewriteRelationId) rules.insert(object);
  if ((catalog != ProcedureRelationId && catalog != OperatorRelationId) ||
      !seen.emplace(catalog, object).second)
    return;
  for (const auto& [its_catalog, dependent] : catalog::dependentsOf(catalog, object))
    addRulesCalling(its_catalog, dependent, rules, seen);
}

std::set<Oid> relationsWithRules(const Altered& changes) {
  std::set<Oid> rules = changes.rules;
  std::set<std::pair<Oid, Oid>> seen;
  for (const Oid function : changes.functions) addRulesCalling(ProcedureRelationId, function, rules, seen);
  std::set<Oid> relations;
  for (const Oid rule : rules) relations.insert(catalog::relationOfRule(rule));
  return relations;
}

std::set<Oid> keptAtOrAbove(const std::set<Oid>& relations) {
  std::set<Oid> views = relations;
  for (const Oid reader : catalog::materializedReaders({relations.begin(), relations.end()}))
    views.insert(reader);
  std::erase_if(views, [](Oid relation) { return !catalog::isKept(relation); });
  return views;
}

bool meansUnkeepable(int code) {
  return code == ERRCODE_FEATURE_NOT_SUPPORTED || code == ERRCODE_STATEMENT_TOO_COMPLEX;
}

[[noreturn]] void refuseStatement(Oid view, const std::string& detail, const std::string& cure) {
  pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED,
             "this change would make materialized view " + pg::quotedRelationName(view) +
                 " impossible to keep current",
             detail, cure});
}

[[noreturn]] void refuseBecause(Oid view, pg::Report cause) {
  cause.message.front() = static_cast<char>(pg_ascii_toupper(cause.message.front()));
  refuseStatement(view, cause.message + (cause.detail.empty() ? "." : ". " + cause.detail),
                  "First drop the view, or run ALTER MATERIALIZED VIEW " + pg::qualifiedRelationName(view) +
                      " SET (kept.maintain = 'manual');");
}

// A view with no rows is checked when it gets them. One that cannot be kept already may be on the mend.
// Another role's view does not stand in the way: it goes into error, as after a REVOKE.
void requireStillKeepable(Oid view) {
  const auto brief = pg::lockTimeout(kCheckLockWait);
  const auto error = pg::tryAside([&] {
    if (!pg::call(pg::ownsRelation, view, GetUserId())) return;
    if (!pg::OpenRelation(view, AccessShareLock)->rd_rel->relispopulated) return;
    if (meansUnkeepable(catalog::progressOf(view).error.code)) return;
    view::checkViewKeepable(view, catalog::requireDeclaration(view), false);
  });
  pg::raiseIfCancelled(error);
  if (error && meansUnkeepable(error->code())) refuseBecause(view, error->report());
}

// CREATE OR REPLACE FUNCTION drops a search_path that ALTER FUNCTION has set. A name that is then missing
// puts the view in error, but a built-in namesake would only change its rows.
void requireSameNames(Oid view) {
  const auto brief = pg::lockTimeout(kCheckLockWait);
  const auto error = pg::tryAside([&] {
    if (pg::call(pg::ownsRelation, view, GetUserId()))
      engine::refuseNamesakes(query::storedQuery(view), pg::relationOwner(view),
                              catalog::requireDeclaration(view));
  });
  pg::raiseIfCancelled(error);
  if (!error || error->code() != ERRCODE_AMBIGUOUS_FUNCTION) return;
  pg::Report report = error->report();
  report.message += ", in materialized view " + pg::quotedRelationName(view);
  report.hint = "Name the schema in the body, or give the function's definition a SET search_path clause.";
  pg::raise(report);
}

// A table that logs nothing could log again before a worker looks, which would never learn of the writes in
// between. So this check passes over no view. It goes by saved progress, and needs no lock.
void requireLoggedWrites(Oid table) {
  const char* kind = OidIsValid(table) ? engine::kindWithNoFeed(table) : nullptr;
  if (kind == nullptr) return;
  for (const auto& [view, progress] : catalog::readAllProgress()) {
    const auto declaration =
        std::ranges::count(progress.leaves, table) > 0 ? catalog::readDeclaration(view) : std::nullopt;
    if (!declaration || !declaration->maintain.followsChanges() || !pg::isPopulated(view) ||
        meansUnkeepable(progress.error.code))
      continue;
    refuseBecause(view, engine::refusalOf(pg::relationName(view), kind + pg::quotedRelationName(table),
                                          "No change feed describes it."));
  }
}

void requireNoCycle(Oid view) {
  if (std::ranges::count(catalog::materializedReaders({view}), view) > 0)
    refuseStatement(view, "It would read itself.", "");
}

// Adding an ordinary partition is common, and concerns few views.
std::set<Oid> viewsConcernedByChild(Oid child) {
  if (!catalog::isTable(child)) return {};
  std::set<Oid> parents;
  catalog::addWithAncestors(child, parents);
  std::set<Oid> views = keptAtOrAbove(parents);
  if (views.empty() || std::ranges::any_of(catalog::familyOf(child, AccessShareLock), engine::kindWithNoFeed))
    return views;
  std::erase_if(views, [](Oid view) {
    const auto declaration = catalog::readDeclaration(view);
    return !declaration || !declaration->require_incremental;
  });
  return views;
}

// A body reads no index or constraint. ALTER INDEX renames tables too, so there the kind does not tell.
bool mayRenameInBodies(const Node* statement, const Altered& changes) {
  if (!IsA(statement, RenameStmt)) return IsA(statement, AlterObjectSchemaStmt);
  return pg::as<RenameStmt>(statement)->renameType != OBJECT_TABCONSTRAINT &&
         (changes.indexes.empty() || changes.indexes.size() < changes.relations.size());
}

// Those in whose functions a name may have lost its meaning, or gained one.
std::set<Oid> viewsConcernedByNames(const Node* statement, const Altered& changes) {
  if (!mayRenameInBodies(statement, changes)) return {};
  std::set<std::string> names;
  for (const Oid function : changes.functions) names.insert(pg::call(get_func_name, function));
  for (const Oid relation : changes.relations) names.insert(pg::relationName(relation));
  std::set<Oid> views = keptAtOrAbove(changes.relations);
  const auto uses_one = [&](Oid view) {
    return std::ranges::find_first_of(names, engine::reachOf(view).names) != names.end();
  };
  for (const Oid view : catalog::keptViews()) {
    if (names.empty() || uses_one(view)) views.insert(view);
  }
  return views;
}

void followBodies(const Node* statement, const Altered& changes, const std::set<Oid>& with_rules) {
  std::set<Oid> views = viewsConcernedByNames(statement, changes);
  views.merge(keptAtOrAbove(with_rules));
  std::set<Oid> with_sources;
  for (const Oid view : views) {
    const std::set<Oid> named = view::reviewBodyDependencies(view);
    if (named.contains(view)) refuseStatement(view, "It would read itself.", "");
    if (!named.empty()) with_sources.insert(view);
  }
  std::ranges::for_each(with_sources, requireNoCycle);
}

void checkViews(const Node* statement, const Altered& changes) {
  std::set<Oid> relations = relationsWithRules(changes);
  if (!changes.functions.empty()) std::ranges::for_each(keptAtOrAbove(relations), requireSameNames);
  followBodies(statement, changes, relations);
  catalog::addWithAncestors(alteredBy(statement, {AT_SetUnLogged, AT_SetAccessMethod, AT_EnableRowSecurity,
                                                  AT_ForceRowSecurity, AT_ChangeOwner, AT_ReplicaIdentity}),
                            relations);
  const Oid with_options = alteredBy(statement, {AT_SetRelOptions, AT_ResetRelOptions});
  if (pg::call(get_rel_relkind, with_options) == RELKIND_VIEW) relations.insert(with_options);
  std::set<Oid> views = keptAtOrAbove(relations);
  if (!changes.rules.empty()) std::ranges::for_each(views, requireNoCycle);
  for (const Oid child : changes.children) views.merge(viewsConcernedByChild(child));
  requireLoggedWrites(alteredBy(statement, {AT_SetUnLogged, AT_SetAccessMethod}));
  std::ranges::for_each(views, requireStillKeepable);
}

bool changesReplication(const Node* statement) {
  return IsA(statement, CreatePublicationStmt) || IsA(statement, AlterPublicationStmt) ||
         IsA(statement, CreateSubscriptionStmt) || IsA(statement, AlterSubscriptionStmt);
}

void checkIdentities(const Node* statement) {
  if (changesReplication(statement)) return worker::yieldToReplication(catalog::tablesWithFormerIdentity());
  if (const Oid chosen = alteredBy(statement, {AT_ReplicaIdentity})) worker::respectChosenIdentity(chosen);
  const Oid table = alteredBy(statement, {AT_AddColumn, AT_AttachPartition});
  if (!OidIsValid(table)) return;
  std::vector<Oid> family = catalog::tablesWithFormerIdentity();
  std::erase_if(family, [&](Oid labelled) {
    std::set<Oid> ancestors;
    catalog::addWithAncestors(labelled, ancestors);
    return !ancestors.contains(table);
  });
  worker::yieldToReplication(family);
}

bool isInService() {
  if (!OidIsValid(pg::extensionSchema()) || catalog::versionMismatch()) return false;
  return !creating_extension || CurrentExtensionObject != pg::call(get_extension_oid, "pg_kept", true);
}

void guardStatement(pg::Utility& utility) {
  const Node* statement = utility.statement();
  Altered changes;
  {
    const pg::Scoped noting(altered, &changes);
    utility.proceed();
  }
  if (!isInService()) return;
  // A statement that ran CONCURRENTLY ends with no snapshot.
  const pg::UseSnapshot snapshot(ActiveSnapshotSet() ? GetActiveSnapshot()
                                                     : pg::call(GetTransactionSnapshot));
  pg::call(CommandCounterIncrement);
  checkViews(statement, changes);
  for (const auto& [index, former_name] : changes.indexes) worker::followIndexRename(index, former_name);
  checkIdentities(statement);
}

bool isNamedInBodies(ObjectType kind) {
  return kind == OBJECT_TABLE || kind == OBJECT_VIEW || kind == OBJECT_MATVIEW || kind == OBJECT_FUNCTION ||
         kind == OBJECT_ROUTINE || kind == OBJECT_SCHEMA;
}

bool needsGuard(const Node* statement) {
  if (IsBinaryUpgrade) return false;
  switch (nodeTag(statement)) {
    case T_CreateStmt:
    case T_CreateForeignTableStmt:
      return pg::as<CreateStmt>(statement)->inhRelations != NIL;
    case T_CreateFunctionStmt:
      return pg::as<CreateFunctionStmt>(statement)->replace;
    case T_DefineStmt:
      return pg::as<DefineStmt>(statement)->replace;
    case T_ViewStmt:
      return pg::as<ViewStmt>(statement)->replace;
    case T_RenameStmt: {
      const ObjectType kind = pg::as<RenameStmt>(statement)->renameType;
      return kind == OBJECT_INDEX || kind == OBJECT_TABCONSTRAINT || isNamedInBodies(kind);
    }
    case T_AlterObjectSchemaStmt:
      return isNamedInBodies(pg::as<AlterObjectSchemaStmt>(statement)->objectType);
    case T_AlterTableStmt:
    case T_AlterFunctionStmt:
    case T_RuleStmt:
      return true;
    default:
      return changesReplication(statement);
  }
}

}  // namespace

void installDdlGuard() {
  pg::onUtility([](const Node* statement) { return IsA(statement, GrantStmt); },
                worker::runApartFromIdentityChanges);
  pg::onUtility(needsGuard, guardStatement);
  pg::onObjectChange(noteAltered);
}

}  // namespace kept::ddl

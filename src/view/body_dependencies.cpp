#include "view/body_dependencies.hpp"

#include "catalog/readers.hpp"
#include "engine/signature/reach.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "query/calls.hpp"
#include "query/expand.hpp"
#include "view/keys/key_trust.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "rewrite/rewriteSupport.h"
}

namespace kept::view {
namespace {

constexpr int kReviewLockWait = 100;

using Objects = std::set<std::pair<Oid, Oid>>;  // each after its catalog

// Whole relations and functions.
Objects recordedFor(Oid rule) {
  Objects recorded;
  catalog::scanCatalog(
      DependRelationId, DependDependerIndexId,
      {{Anum_pg_depend_classid, RewriteRelationId}, {Anum_pg_depend_objid, rule}}, [&](const void* row) {
        const auto* use = pg::as<FormData_pg_depend>(row);
        if (use->refobjsubid == 0 &&
            (use->refclassid == RelationRelationId || use->refclassid == ProcedureRelationId))
          recorded.emplace(use->refclassid, use->refobjid);
      });
  return recorded;
}

Objects namedBy(const Query* stored) {
  Objects named;
  for (Node* node : pg::nodesIn(stored)) {
    if (IsA(node, RangeTblEntry)) named.emplace(RelationRelationId, pg::as<RangeTblEntry>(node)->relid);
    if (const auto* literal = pg::as<Const>(node); IsA(node, Const) && literal->consttype == REGCLASSOID)
      named.emplace(RelationRelationId, DatumGetObjectId(literal->constvalue));
    for (const Oid function : query::functionsOf(node)) named.emplace(ProcedureRelationId, function);
  }
  return named;
}

// The lock keeps it from being dropped unseen.
bool isStillThere(Oid catalog, Oid object) {
  if (catalog == RelationRelationId) {
    pg::call(LockRelationOid, object, AccessShareLock);
  } else {
    pg::call(LockDatabaseObject, catalog, object, 0, AccessShareLock);
  }
  return static_cast<bool>(pg::CachedRow(catalog == RelationRelationId ? RELOID : PROCOID, object));
}

// As PostgreSQL does when it makes the rule, and then the rest.
void recordAnew(Oid view, Oid rule, const Query* stored, const Objects& further) {
  pg::call(LockDatabaseObject, RewriteRelationId, rule, 0, ExclusiveLock);
  const ObjectAddress dependent{RewriteRelationId, rule, 0};
  const ObjectAddress own_view{RelationRelationId, view, 0};
  pg::call(deleteDependencyRecordsFor, RewriteRelationId, rule, true);
  pg::call(recordDependencyOn, &dependent, &own_view, DEPENDENCY_INTERNAL);
  pg::call(recordDependencyOnExpr, &dependent, pg::as<Node>(stored), NIL, DEPENDENCY_NORMAL);
  for (const auto& [catalog, object] : further) {
    const ObjectAddress used{catalog, object, 0};
    if (isStillThere(catalog, object)) pg::call(recordDependencyOn, &dependent, &used, DEPENDENCY_NORMAL);
  }
  pg::call(CommandCounterIncrement);
}

Oid ruleOf(Oid view) { return pg::call(get_rewrite_oid, view, ViewSelectRuleName, false); }

// Beyond what the query itself names: what its rule should depend on, and what it does.
std::pair<Objects, Objects> wantedAndRecorded(Oid view, const query::BodyUse& named) {
  Objects wanted;
  for (const Oid relation : named.relations) wanted.emplace(RelationRelationId, relation);
  for (const Oid function : named.functions) wanted.emplace(ProcedureRelationId, function);
  Objects recorded = recordedFor(ruleOf(view));
  const Objects own = namedBy(query::storedQuery(view));
  const auto needs_no_record = [&](const auto& object) {
    return own.contains(object) || pg::isBuiltIn(object.second) ||
           object == std::pair<Oid, Oid>(RelationRelationId, view);
  };
  std::erase_if(wanted, needs_no_record);
  std::erase_if(recorded, needs_no_record);
  return {wanted, recorded};
}

}  // namespace

void dependOnBodies(Oid view, const query::BodyUse& named) {
  auto [wanted, recorded] = wantedAndRecorded(view, named);
  if (wanted == recorded) return;
  recordAnew(view, ruleOf(view), query::storedQuery(view), wanted);
  // Those who keep a kept view among them must learn of its readers.
  recorded.merge(wanted);
  for (const auto& [catalog, object] : recorded) {
    if (catalog == RelationRelationId && catalog::isKept(object))
      pg::call(CacheInvalidateRelcacheByRelid, object);
  }
}

std::set<Oid> reviewBodyDependencies(Oid view) {
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration || !declaration->maintain.followsChanges() || engine::reachOf(view).names.empty())
    return {};
  const auto brief = pg::lockTimeout(kReviewLockWait);
  query::BodyUse named;
  bool changed = false;  // and only then does the statement keep a lock on the view
  auto error = pg::tryAside([&] {
    const Query* stored = query::storedQuery(view);
    const pg::AsRole owner(pg::relationOwner(view), declaration->settings);
    named = query::writeOut(stored).named;
    const auto [wanted, recorded] = wantedAndRecorded(view, named);
    changed = wanted != recorded;
  });
  if (changed) error = pg::trySubtransaction([&] { dependOnBodies(view, named); });
  pg::raiseIfCancelled(error);
  if (!named.relations.contains(view)) replanWithReaders({view});
  return named.relations;
}

}  // namespace kept::view

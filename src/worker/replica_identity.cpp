#include "worker/replica_identity.hpp"

#include "catalog/former_identity.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/index.h"
}

namespace kept::worker {
namespace {

constexpr std::string_view kIndex = "index ";
constexpr int kLockWait = 100;
constexpr Timestamp kShortestPause = 250 * pg::kMillisecond;
constexpr Timestamp kLongestPause = 5 * pg::kSecond;

// No relation has this OID, so the lock stands for the catalog rows of all.
void lockCatalogRows(LOCKMODE mode) { pg::call(LockDatabaseObject, RelationRelationId, InvalidOid, 0, mode); }

// As against the moment's error, such as a concurrent update of the catalog.
bool isRefusal(const std::optional<pg::Error>& error) {
  if (error && (error->transient() || error->code() == ERRCODE_INTERNAL_ERROR)) throw pg::Error(*error);
  return error.has_value();
}

// Answers whether the table is still there.
bool lockBriefly(Oid table) {
  const auto brief = pg::lockTimeout(kLockWait);
  {
    // Autovacuum gives way only once a deadlock has been looked for.
    const pg::Scoped early(DeadlockTimeout, kLockWait / 2);
    pg::call(LockRelationOid, table, AccessExclusiveLock);
  }
  lockCatalogRows(ExclusiveLock);
  return static_cast<bool>(pg::CachedRow(RELOID, table));
}

void setIdentity(Oid table, char kind, const std::string& index = "") {
  auto* identity = KEPT_NODE(ReplicaIdentityStmt);
  identity->identity_type = kind;
  identity->name = pg::copyText(index);
  auto* command = KEPT_NODE(AlterTableCmd);
  command->subtype = AT_ReplicaIdentity;
  command->def = pg::as<Node>(identity);
  const pg::AsRole owner(pg::relationOwner(table));  // it evaluates the index's expressions
  pg::call(AlterTableInternal, table, pg::listOf(command), false);
  pg::call(CommandCounterIncrement);
}

std::string describeIdentity(Oid table) {
  const pg::OpenRelation relation(table, NoLock);
  if (relation->rd_rel->relreplident == REPLICA_IDENTITY_DEFAULT) return "default";
  const Oid index = pg::call(RelationGetReplicaIndex, relation.get());
  return OidIsValid(index) ? std::string(kIndex) + pg::relationName(index) : "nothing";
}

// A publication refuses them unless the replica identity suits it.
bool allowsUpdates(Oid table) {
  pg::call(CommandCounterIncrement);
  return !isRefusal(pg::trySubtransaction([&] {
    const pg::OpenRelation relation(table, AccessShareLock);
    for (const CmdType command : {CMD_UPDATE, CMD_DELETE})
      pg::call(CheckCmdReplicaIdentity, relation.get(), command);
  }));
}

void makeFull(Oid table, Oid view_owner) {
  if (!lockBriefly(table) || catalog::logsWholeRows(table)) return;
  if (const pg::AsRole owner(view_owner); !engine::obstacleToWholeRows(table).empty()) return;
  catalog::setFormerIdentity(table, describeIdentity(table));
  setIdentity(table, REPLICA_IDENTITY_FULL);
}

// FULL stays where the former identity's index is gone, or a publication has come to need it.
void restore(Oid table) {
  const std::optional<std::string> was = catalog::formerIdentity(table);
  if (!was) return;
  catalog::setFormerIdentity(table, std::nullopt);
  if (!catalog::logsWholeRows(table)) return;  // its owner has chosen since
  const bool allowed_updates = allowsUpdates(table);
  const auto refusal = pg::trySubtransaction([&] {
    if (was->starts_with(kIndex))
      return setIdentity(table, REPLICA_IDENTITY_INDEX, was->substr(kIndex.size()));
    setIdentity(table, was == "nothing" ? REPLICA_IDENTITY_NOTHING : REPLICA_IDENTITY_DEFAULT);
  });
  if (isRefusal(refusal)) return;
  if (allowed_updates && !allowsUpdates(table)) setIdentity(table, REPLICA_IDENTITY_FULL);
}

}  // namespace

bool ReplicaIdentities::adjust(const ViewRegistry& registry, bool urged) {
  if (settled_ || pg::clockNow() < last_failure_ + (urged ? std::min(pause_, kShortestPause) : pause_))
    return false;
  std::map<Oid, Oid> wanted;  // for each table, the owner of a view that wants it FULL, or none
  for (const WorkerView* view : registry.views()) {
    if (!view->program || view->stale || view->resting()) continue;
    for (const Oid table : view->program->unpreparedTables()) wanted[table] = view->program->owner;
  }
  pg::transact([&] {
    for (const Oid table : registry.needingNoOldRows(catalog::tablesWithFormerIdentity()))
      wanted.emplace(table, InvalidOid);
  });
  std::size_t done = 0;
  for (const auto& entry : wanted) {
    pg::reportActivity("changing a replica identity");
    const auto error = pg::tryTransact([&] {
      if (OidIsValid(entry.second)) return makeFull(entry.first, entry.second);
      if (lockBriefly(entry.first)) restore(entry.first);
    });
    if (error && !error->transient())
      pg::log("could not change a replica identity yet: " + error->report().message);
    if (error && pg::clockNow() - last_failure_ < kShortestPause) break;
    if (error) last_failure_ = pg::clockNow();
    done += error ? 0 : 1;
  }
  // Dropping a schema may be in the way for long, and the copy is not worth a wait.
  const auto uncopied = pg::tryTransact([] { catalog::exchangeIdentityCopies(); });
  if (uncopied && !uncopied->transient())
    pg::log("could not note the replica identities for dumps: " + uncopied->report().message);
  if (uncopied) last_failure_ = pg::clockNow();
  settled_ = done == wanted.size() && !uncopied;
  pause_ = settled_ ? 0 : std::clamp(2 * pause_, kShortestPause, kLongestPause);
  return done > 0;
}

void runApartFromIdentityChanges(pg::Utility& statement) {
  lockCatalogRows(RowShareLock);
  statement.proceed();
  pg::call(UnlockDatabaseObject, RelationRelationId, InvalidOid, 0, RowShareLock);
}

void followIndexRename(Oid index, const std::string& former_name) {
  const Oid table = pg::call(IndexGetRelation, index, true);
  if (!OidIsValid(table) || catalog::formerIdentity(table) != std::string(kIndex) + former_name) return;
  const std::string name = pg::relationName(index);
  if (name != former_name) catalog::setFormerIdentity(table, std::string(kIndex) + name);
}

void respectChosenIdentity(Oid table) {
  if (catalog::formerIdentity(table) && catalog::logsWholeRows(table))
    catalog::setFormerIdentity(table, std::nullopt);
}

void yieldToReplication(const std::vector<Oid>& tables) {
  for (const Oid table : tables) {
    const std::optional<std::string> was = catalog::formerIdentity(table);
    if (!was) continue;
    pg::call(LockRelationOid, table, AccessShareLock);
    if (!pg::CachedRow(RELOID, table)) continue;
    const pg::AsRole owner(pg::relationOwner(table));
    if (allowsUpdates(table) && !(was->starts_with(kIndex) && catalog::isSubscribed(table))) continue;
    pg::call(LockRelationOid, table, AccessExclusiveLock);
    restore(table);
    if (!catalog::logsWholeRows(table) || allowsUpdates(table)) continue;
    pg::raise({ERRCODE_INVALID_COLUMN_REFERENCE,
               "this change would make updates of table " + pg::quotedRelationName(table) + " fail",
               "It has REPLICA IDENTITY FULL for a kept view, and its former identity, " + *was +
                   ", cannot be put back.",
               "First choose another with ALTER TABLE " + pg::qualifiedRelationName(table) +
                   " REPLICA IDENTITY, in the same transaction."});
  }
}

}  // namespace kept::worker

#include "maintain/worker/replica_identity.hpp"

#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/seclabel.h"
#include "commands/tablecmds.h"
#include "storage/proc.h"
}

namespace kept::maintain {
namespace {

constexpr std::string_view kWas = "replica identity was ";
constexpr std::string_view kIndex = "index ";
constexpr int kLockWait = 100;
constexpr Timestamp kShortestPause = 250 * kMillisecond;
constexpr Timestamp kLongestPause = 5 * kSecond;

// Answers whether the table is still there.
bool lockBriefly(Oid table) {
  const LockPatience brief(kLockWait);
  // Autovacuum gives way only once a deadlock has been looked for.
  const int deadlock_timeout = std::exchange(DeadlockTimeout, kLockWait / 2);
  try {
    pg::call(LockRelationOid, table, AccessExclusiveLock);
  } catch (...) {
    DeadlockTimeout = deadlock_timeout;
    throw;
  }
  DeadlockTimeout = deadlock_timeout;
  return static_cast<bool>(pg::CachedRow(RELOID, table));
}

void setIdentity(Oid table, char kind, const std::string& index, const char* label) {
  auto* identity = KEPT_NODE(ReplicaIdentityStmt);
  identity->identity_type = kind;
  identity->name = pg::copyText(index);
  auto* command = KEPT_NODE(AlterTableCmd);
  command->subtype = AT_ReplicaIdentity;
  command->def = pg::as<Node>(identity);
  if (kind != '\0') pg::call(AlterTableInternal, table, pg::listOf(command), false);
  const ObjectAddress address{RelationRelationId, table, 0};
  pg::call(SetSecurityLabel, &address, catalog::kLabelProvider, label);
}

std::string describeIdentity(Oid table) {
  const pg::OpenRelation relation(table, NoLock);
  if (relation->rd_rel->relreplident == REPLICA_IDENTITY_DEFAULT) return "default";
  const Oid index = pg::call(RelationGetReplicaIndex, relation.get());
  return OidIsValid(index) ? std::string(kIndex) + pg::relationName(index) : "nothing";
}

void makeFull(Oid table, Oid view_owner) {
  if (!lockBriefly(table) || logsWholeRows(table)) return;
  if (const pg::AsRole owner(view_owner); !obstacleToWholeRows(table).empty()) return;
  setIdentity(table, REPLICA_IDENTITY_FULL, "", pg::copyText(std::string(kWas) + describeIdentity(table)));
}

void restore(Oid table) {
  if (!lockBriefly(table)) return;
  const ObjectAddress address{RelationRelationId, table, 0};
  const char* label = pg::call(GetSecurityLabel, &address, catalog::kLabelProvider);
  if (label == nullptr) return;
  if (!logsWholeRows(table)) return setIdentity(table, '\0', "", nullptr);  // its owner has chosen since
  const std::string was = std::string(label).substr(std::min(kWas.size(), std::strlen(label)));
  const auto to_index = [&] {
    setIdentity(table, REPLICA_IDENTITY_INDEX, was.substr(kIndex.size()), nullptr);
  };
  if (was.starts_with(kIndex) && !pg::trySubtransaction(to_index)) return;
  // Where that index is gone, FULL is what keeps a publication working.
  setIdentity(table,
              was.starts_with(kIndex) ? '\0'
              : was == "nothing"      ? REPLICA_IDENTITY_NOTHING
                                      : REPLICA_IDENTITY_DEFAULT,
              "", nullptr);
}

}  // namespace

bool ReplicaIdentities::adjust(const Roster& roster, bool urged) {
  if (settled_ || clockNow() < last_failure_ + (urged ? std::min(pause_, kShortestPause) : pause_))
    return false;
  std::map<Oid, Oid> wanted;  // for each table, the owner of a view that wants it FULL, or none
  for (const Member* member : roster.members()) {
    if (!member->program || member->stale || member->resting()) continue;
    for (const Oid table : member->program->unpreparedTables()) wanted[table] = member->program->owner;
  }
  if (const auto needed = roster.wholeRowTables()) {
    transact([&] {
      for (const Oid table : catalog::labelledTables()) {
        if (!needed->contains(table)) wanted.emplace(table, InvalidOid);
      }
    });
  }
  std::size_t done = 0;
  for (const auto& entry : wanted) {
    reportActivity("changing a replica identity");
    const auto error = tryTransact(
        [&] { OidIsValid(entry.second) ? makeFull(entry.first, entry.second) : restore(entry.first); });
    if (error && !error->transient()) pg::warn(error->report());
    if (error && clockNow() - last_failure_ < kShortestPause) break;
    if (error) last_failure_ = clockNow();
    done += error ? 0 : 1;
  }
  settled_ = done == wanted.size();
  pause_ = settled_ ? 0 : std::clamp(2 * pause_, kShortestPause, kLongestPause);
  return done > 0;
}

}  // namespace kept::maintain

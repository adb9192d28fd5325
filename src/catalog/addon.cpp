#include "catalog/addon.hpp"

#include "catalog/tables/system_table.hpp"
#include "pg/hooks/objects.hpp"
#include "pg/process/process.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_user_mapping.h"
}

namespace kept::catalog {
namespace {

Addon* loaded_addon = nullptr;
bool calls_addon = false;
bool wakes_addon = false;

bool hasAddon() { return OidIsValid(systemTableOid("kafka_status")); }

void runAddonTask(Datum /*argument*/) {
  pg::connectTask();
  pg::takeCalls();
  Addon* addon = nullptr;
  pg::transact([&] { addon = findAddon(); });
  if (addon != nullptr) addon->runTask();
}

// Here, since the launcher must have it at the same address.
constexpr pg::TaskKind kAddonTask{"pg_kept kafka", runAddonTask, 1, true};

void callAddonIfCommitted(XactEvent event, void* /*argument*/) noexcept {
  if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE && event != XACT_EVENT_ABORT) return;
  const bool calls = std::exchange(calls_addon, false);
  const bool wakes = std::exchange(wakes_addon, false);
  if (event != XACT_EVENT_ABORT && (calls || (wakes && pg::hasTask(kAddonTask)))) pg::callTask(kAddonTask);
}

void setUntilTransactionEnds(bool& flag) {
  static bool watching = false;
  if (IsBinaryUpgrade || !hasAddon()) return;
  if (!watching) pg::call(RegisterXactCallback, callAddonIfCommitted, nullptr);
  watching = flag = true;
}

}  // namespace

Addon* findAddon() {
  if (!hasAddon()) return nullptr;
  if (loaded_addon == nullptr) pg::call(load_file, "$libdir/pg_kept_kafka", false);
  return loaded_addon;
}

void registerAddon(Addon& addon, const char* version) {
  if (std::strcmp(version, PG_KEPT_VERSION) != 0)
    pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               std::string("pg_kept_kafka is of version ") + version + ", and pg_kept of " PG_KEPT_VERSION,
               "", "Install both from one release, and restart the server."});
  loaded_addon = &addon;
}

// Its tables and sinks are defined by triggers, which a restore makes without loading its library.
void installAddonWatch() {
  pg::onObjectChange([](const pg::ObjectChange& change) {
    if (change.catalog == TriggerRelationId || change.catalog == ForeignServerRelationId ||
        change.catalog == UserMappingRelationId)
      callAddonTaskAtCommit();
  });
}

void callAddonTask() {
  if (hasAddon()) pg::callTask(kAddonTask);
}

void callAddonTaskAt(Timestamp when) { pg::callTask(kAddonTask, when); }
void callAddonTaskAtCommit() { setUntilTransactionEnds(calls_addon); }
void wakeAddonTaskAtCommit() { setUntilTransactionEnds(wakes_addon); }

}  // namespace kept::catalog

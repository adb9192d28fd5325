#include "feed/wal/slot.hpp"

#include <string_view>

#include "pg/compat/replication.hpp"
#include "pg/scoped.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "common/hashfn.h"
#include "replication/slot.h"
#include "storage/standby.h"
}

namespace kept::feed {
namespace {

constexpr std::string_view kPrefix = "pg_kept_";

std::vector<ReplicationSlot> slotsInUse() {
  std::vector<ReplicationSlot> copies;
  for (int i = 0; i < max_replication_slots; ++i) {
    ReplicationSlot* slot = &ReplicationSlotCtl->replication_slots[i];
    ReplicationSlot copy;
    pg::guard([&] {
      LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
      SpinLockAcquire(&slot->mutex);
      copy = *slot;
      SpinLockRelease(&slot->mutex);
      LWLockRelease(ReplicationSlotControlLock);
    });
    if (copy.in_use) copies.push_back(copy);
  }
  return copies;
}

}  // namespace

// A slot's name allows few characters, so a worker's is shortened and followed by its hash.
std::string slotName(Oid database, const std::string& worker) {
  std::string name = std::string(kPrefix) + std::to_string(database);
  if (worker.empty()) return name;
  name += '_';
  for (const char letter : worker.substr(0, 24))
    name += (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ? letter : '_';
  const auto* bytes = reinterpret_cast<const unsigned char*>(worker.data());
  return name + '_' + std::to_string(hash_bytes(bytes, static_cast<int>(worker.size())));
}

std::vector<SlotState> ourSlots() {
  std::vector<SlotState> slots;
  for (const ReplicationSlot& slot : slotsInUse()) {
    const std::string name = NameStr(slot.data.name);
    if (!name.starts_with(kPrefix) || std::strcmp(NameStr(slot.data.plugin), kPlugin) != 0) continue;
    slots.push_back({name, slot.data.database, slot.active_pid, pg::isInvalidated(slot),
                     slot.data.restart_lsn, slot.data.confirmed_flush});
  }
  return slots;
}

std::optional<SlotState> findSlot(const std::string& name) {
  for (const SlotState& slot : ourSlots()) {
    if (slot.name == name) return slot;
  }
  return std::nullopt;
}

int freeSlots() { return max_replication_slots - static_cast<int>(slotsInUse().size()); }

void markRestartPoint() { pg::call(LogStandbySnapshot); }

void releaseSlot() {
  if (MyReplicationSlot != nullptr) pg::call(ReplicationSlotRelease);
}

void dropSlot(const std::string& name) {
  if (MyReplicationSlot != nullptr && name == NameStr(MyReplicationSlot->data.name)) releaseSlot();
  // PostgreSQL acquires a slot to drop it, and would forget the one that this process decodes through.
  const pg::Scoped<ReplicationSlot*> aside(MyReplicationSlot, nullptr);
  if (findSlot(name)) pg::call(ReplicationSlotDrop, name.c_str(), true);
}

}  // namespace kept::feed

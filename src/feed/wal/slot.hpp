// The workers' replication slots.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pg/fwd.hpp"

namespace kept::feed {

inline constexpr const char* kPlugin = "pg_kept";

struct SlotState {
  std::string name;
  Oid database;
  int holder;  // a pid, or 0
  bool invalidated;
  Lsn restart;
  Lsn confirmed;
};

std::string slotName(Oid database, const std::string& worker);
std::vector<SlotState> ourSlots();
std::optional<SlotState> findSlot(const std::string& name);
int freeSlots();

// A named worker leaves two slots to the server's backups and standbys.
inline int slotsToLeave(const std::string& worker) { return worker.empty() ? 0 : 2; }

// Logs a point from which decoding can start. PostgreSQL does so only every 15 seconds, and a slot retains
// the WAL back to the last one.
void markRestartPoint();

void releaseSlot();  // if this process holds one
// Also when this process holds it, or when it is not there.
void dropSlot(const std::string& name);

}  // namespace kept::feed

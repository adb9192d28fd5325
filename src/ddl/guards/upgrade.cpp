#include "ddl/guards/upgrade.hpp"

#include <utility>

#include "feed/wal/slot.hpp"
#include "pg/compat/replication.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/analyze.h"
}

namespace kept::ddl {
namespace {

post_parse_analyze_hook_type next_analyze_hook = nullptr;

void dropSlotsOfDatabase() {
  for (const feed::SlotState& slot : feed::ourSlots()) {
    if (slot.database == MyDatabaseId) feed::dropSlot(slot.name);
  }
}

void beforeFirstQuery(ParseState* state, Query* query, JumbleState* jumble) {
  static bool done = false;
  if (next_analyze_hook != nullptr) next_analyze_hook(state, query, jumble);
  if (!std::exchange(done, true)) pg::entry([] { dropSlotsOfDatabase(); });
}

}  // namespace

void installUpgradeHook() {
  if (IsBinaryUpgrade && pg::upgradeCarriesSlots())
    next_analyze_hook = std::exchange(post_parse_analyze_hook, beforeFirstQuery);
}

}  // namespace kept::ddl

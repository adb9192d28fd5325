#include "pg/hooks/reads.hpp"

#include <utility>

#include "pg/postgres.hpp"

namespace kept::pg {
namespace {

ExecutorCheckPerms_hook_type next_hook = nullptr;
void (*check_read)(Oid, char) = nullptr;

// A view's query names the view itself on some versions, but asks for no right to it.
void checkIfRead(const RangeTblEntry* table, AclMode rights) {
  if (table->rtekind == RTE_RELATION && (rights & ACL_SELECT) != 0) check_read(table->relid, table->relkind);
}

// PostgreSQL asks without `raise` only about the tables of a foreign key, which it then reads.
#if PG_VERSION_NUM >= 160000

bool checkPermissions(List* tables, List* permissions, bool raise) {
  if (next_hook != nullptr && !next_hook(tables, permissions, raise)) return false;
  for (auto* table : each<RangeTblEntry>(tables)) {
    if (table->perminfoindex != 0)
      checkIfRead(table, getRTEPermissionInfo(permissions, table)->requiredPerms);
  }
  return true;
}

#else

bool checkPermissions(List* tables, bool raise) {
  if (next_hook != nullptr && !next_hook(tables, raise)) return false;
  for (const auto* table : each<RangeTblEntry>(tables)) checkIfRead(table, table->requiredPerms);
  return true;
}

#endif

}  // namespace

void onRead(void (*check)(Oid relation, char kind)) {
  check_read = check;
  next_hook = std::exchange(ExecutorCheckPerms_hook, checkPermissions);
}

}  // namespace kept::pg

#include "pg/read_hook.hpp"

#include <utility>

#include "pg/postgres.hpp"

namespace kept::pg {
namespace {

ExecutorCheckPerms_hook_type next_hook = nullptr;
void (*check_read)(Oid) = nullptr;

bool isMaterializedView(const RangeTblEntry* table) {
  return table->rtekind == RTE_RELATION && table->relkind == RELKIND_MATVIEW;
}

// A view's query names the view itself on some versions, but asks for no right to it.
void checkIfRead(Oid view, AclMode rights) {
  if ((rights & ACL_SELECT) != 0) entry([&] { check_read(view); });
}

// PostgreSQL asks without `raise` only about the tables of a foreign key, which are no views.
#if PG_VERSION_NUM >= 160000

bool checkPermissions(List* tables, List* permissions, bool raise) {
  if (next_hook != nullptr && !next_hook(tables, permissions, raise)) return false;
  for (auto* table : each<RangeTblEntry>(tables)) {
    if (!isMaterializedView(table) || table->perminfoindex == 0) continue;
    checkIfRead(table->relid, getRTEPermissionInfo(permissions, table)->requiredPerms);
  }
  return true;
}

#else

bool checkPermissions(List* tables, bool raise) {
  if (next_hook != nullptr && !next_hook(tables, raise)) return false;
  for (const auto* table : each<RangeTblEntry>(tables)) {
    if (isMaterializedView(table)) checkIfRead(table->relid, table->requiredPerms);
  }
  return true;
}

#endif

}  // namespace

void onMaterializedViewRead(void (*check)(Oid view)) {
  check_read = check;
  next_hook = std::exchange(ExecutorCheckPerms_hook, checkPermissions);
}

}  // namespace kept::pg

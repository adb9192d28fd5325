// What ALTER EXTENSION ... UPDATE does beyond its script. Inside the script, each relation that this
// makes would become a part of the extension.
#include "catalog/declaration/declaration.hpp"
#include "catalog/extension_version.hpp"
#include "catalog/former_identity.hpp"
#include "ddl/handlers.hpp"
#include "feed/sync/commit.hpp"
#include "immediate/review.hpp"
#include "view/lifecycle.hpp"

#include "pg/postgres.hpp"

namespace kept::ddl {

void updateExtension(pg::Utility& utility) {
  const std::string before = catalog::installedVersion();
  utility.proceed();
  pg::call(CommandCounterIncrement);
  if (catalog::installedVersion() == before || catalog::versionMismatch()) return;
  if (before == "0.1.0") {
    catalog::adoptTableLabels();
    for (const Oid view : catalog::keptViews()) view::redoAfterUpdate(view);
  }
  immediate::reviewAllLater();
  feed::notifyWorkerAtCommit();
}

// A dump from 0.1.0 grants kept.create_sink by its five parameters of then. The name alone finds it now.
void migrateGrant(pg::Utility& utility) {
  const auto is_old = [](const ObjectWithArgs* routine) {
    return list_length(routine->objargs) == 5 &&
           std::string_view(pg::call(NameListToString, routine->objname)) == "kept.create_sink";
  };
  const auto* grant = pg::as<GrantStmt>(utility.statement());
  if (grant->targtype != ACL_TARGET_OBJECT || grant->objtype != OBJECT_PROCEDURE) return utility.proceed();
  for (auto* routine : pg::each<ObjectWithArgs>(pg::as<GrantStmt>(utility.editStatement())->objects)) {
    if (!is_old(routine)) continue;
    routine->objargs = routine->objfuncargs = NIL;
    routine->args_unspecified = true;
  }
  utility.proceed();
}

}  // namespace kept::ddl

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

}  // namespace kept::ddl

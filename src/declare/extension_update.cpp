// What ALTER EXTENSION ... UPDATE does beyond its script. Inside the script, each relation that this
// makes would become a part of the extension.
#include "catalog/declaration.hpp"
#include "catalog/extension_version.hpp"
#include "declare/utility.hpp"
#include "maintain/commit.hpp"
#include "maintain/former_identity.hpp"
#include "maintain/immediate/review.hpp"
#include "maintain/lifecycle.hpp"

#include "pg/postgres.hpp"

namespace kept::declare {

void updateExtension(Utility& utility) {
  const std::string before = catalog::installedVersion();
  utility.proceed();
  pg::call(CommandCounterIncrement);
  if (catalog::installedVersion() == before || catalog::versionMismatch()) return;
  if (before == "0.1.0") {
    maintain::adoptTableLabels();
    for (const Oid view : catalog::keptViews()) maintain::redoAfterUpdate(view);
  }
  maintain::immediate::reviewAllLater();
  maintain::pokeWorkerAtCommit();
}

}  // namespace kept::declare

// REFRESH of a kept view. PostgreSQL's own would ignore NOT NULL, and rewrite every row unseen by
// the views and sinks that follow this one.
#include "catalog/extension_version.hpp"
#include "ddl/handlers.hpp"
#include "pg/compat/ddl.hpp"
#include "pg/names.hpp"
#include "sinks/sinks.hpp"
#include "store/state/state_relation.hpp"
#include "view/failures.hpp"
#include "view/lifecycle.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "tcop/cmdtag.h"
}

namespace kept::ddl {
namespace {

// The label can be relied on only under a lock. Other views get the one that PostgreSQL will take.
LOCKMODE lockFor(const RefreshMatViewStmt* statement) {
  const Oid view = pg::call(RangeVarGetRelidExtended, statement->relation, NoLock, 0, nullptr, nullptr);
  if (store::isInternalRelation(view)) return AccessShareLock;
  const bool readable = statement->concurrent || (!statement->skipData && catalog::isKept(view));
  return readable ? ExclusiveLock : AccessExclusiveLock;
}

}  // namespace

void refreshView(pg::Utility& utility) {
  const auto* statement = pg::as<RefreshMatViewStmt>(utility.statement());
  utility.requireWritable();
  const Oid view = pg::lockForRefresh(statement->relation, lockFor(statement));
  if (store::isInternalRelation(view))  // a job may refresh all of pg_matviews
    return pg::notice({.message = "skipping " + pg::quotedRelationName(view) + ", which belongs to pg_kept"});
  if (!catalog::isKept(view)) return utility.proceed();
  catalog::requireMatchingVersion();
  if (statement->skipData) {
    utility.proceed();
    catalog::notePopulated(view, false);
    return view::markUnpopulated(view);
  }
  utility.runInstead([&] {
    if (!pg::isPopulated(view)) view::checkFirstFill(view);
    std::uint64_t rows = 0;
    view::namingErrorRow(view, [&] { rows = view::refreshRows(view); });
    sinks::releaseIfLoaded(view);
    if (utility.completion != nullptr)
      SetQueryCompletion(utility.completion, CMDTAG_REFRESH_MATERIALIZED_VIEW, rows);
    return view;
  });
}

}  // namespace kept::ddl

// REFRESH of a kept view. PostgreSQL's own would ignore NOT NULL, and rewrite every row unseen by
// the views and sinks that follow this one.
#include "ddl/statements/refresh.hpp"

#include "catalog/extension_version.hpp"
#include "ddl/statements/redeclare.hpp"
#include "ddl/utility.hpp"
#include "pg/compat/ddl.hpp"
#include "pg/names.hpp"
#include "sinks/sinks.hpp"
#include "store/state/state_relation.hpp"
#include "view/keys/key_trust.hpp"
#include "view/lifecycle.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/tablecmds.h"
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

// A server that is not set up for the view yet still gets its rows back.
void checkFirstFill(Oid view) {
  const auto failure =
      pg::trySubtransaction([&] { view::checkViewKeepable(view, catalog::requireDeclaration(view), false); });
  if (!failure) return;
  if (failure->code() != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE) throw pg::Error(*failure);
  pg::warn(failure->report());
}

std::uint64_t refreshRows(Oid view) {
  pg::call(CheckTableNotInUse, pg::OpenRelation(view, NoLock).get(), "REFRESH MATERIALIZED VIEW");
  view::distrustUnconfirmedKeys(view);
  return view::refresh(view, view::Refresh::Existing);
}

void refreshView(Utility& utility) {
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
    if (!pg::isPopulated(view)) checkFirstFill(view);
    const std::uint64_t rows = refreshRows(view);
    sinks::releaseIfLoaded(view);
    if (utility.completion != nullptr)
      SetQueryCompletion(utility.completion, CMDTAG_REFRESH_MATERIALIZED_VIEW, rows);
    return view;
  });
}

}  // namespace kept::ddl

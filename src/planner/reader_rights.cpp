#include "planner/reader_rights.hpp"

#include "catalog/declaration.hpp"
#include "pg/names.hpp"
#include "query/expand.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "rewrite/rewriteDefine.h"
#include "utils/rls.h"
}

namespace kept::planner {
namespace {

// The stored rows are all of the query's, so none can be withheld from one reader.
void refuseRowSecurity(Oid view, Query* level) {
  for (auto* entry : pg::each<RangeTblEntry>(level->rtable)) {
    if (entry->rtekind != RTE_RELATION) continue;
    const Oid role = pg::call(pg::roleReading, level, entry);
    if (pg::call(check_enable_rls, entry->relid, role, true) != RLS_ENABLED) continue;
    pg::raise({ERRCODE_INSUFFICIENT_PRIVILEGE,
               "permission denied for materialized view " + pg::relationName(view),
               "The view has kept.security_invoker, and row-level security on its source " +
                   pg::quotedRelationName(entry->relid) + " applies to this read.",
               "Read the source itself, or read the view as a role that the policies do not apply to."});
  }
}

}  // namespace

void requireSourceRights(Oid view) {
  pg::checkStackDepth();
  // Its own tables are then the reader's concern, and those of a plain view in it that view's.
  Query* stored = query::storedQuery(view);
  pg::call(setRuleCheckAsUser, pg::as<Node>(stored), InvalidOid);
  pg::walk(query::expandViews(stored), [&](Node* node, int /*depth*/) {
    if (!IsA(node, Query)) return true;
    // This passes through the read hook, which checks the kept views among the sources in turn.
    pg::call(pg::checkQueryPermissions, pg::as<Query>(node));
    refuseRowSecurity(view, pg::as<Query>(node));
    return true;
  });
}

bool hasSourceRights(Oid view) {
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration || !declaration->security_invoker) return true;
  const auto error = pg::trySubtransaction([&] { requireSourceRights(view); });
  if (error && error->transient()) throw pg::Error(*error);
  return !error;
}

}  // namespace kept::planner

#include "planner/statistics_rights.hpp"

#include "catalog/declaration/declaration.hpp"
#include "catalog/extension_version.hpp"
#include "pg/names.hpp"
#include "planner/reader_rights.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_statistic.h"
#include "commands/extension.h"
#include "nodes/pathnodes.h"
}

namespace kept::planner {

void hideStatistics(PlannerInfo* root, RangeTblEntry* entry, int index) {
  if (!OidIsValid(pg::extensionSchema()) || creating_extension || catalog::versionMismatch()) return;
  const Var* relation = pg::call(makeVar, index, Anum_pg_statistic_starelid, OIDOID, -1, InvalidOid, 0);
  const Node* test =
      query::makeCall(pg::extensionFunction("shows_statistics"), BOOLOID, pg::listOf(relation));
  pg::append(entry->securityQuals, pg::listOf(test));
  root->glob->parallelModeOK = root->glob->parallelModeNeeded = false;
  root->qual_security_level = std::max<Index>(root->qual_security_level, list_length(entry->securityQuals));
}

}  // namespace kept::planner

KEPT_FUNCTION(kept_shows_statistics) {
  const Oid relation = PG_GETARG_OID(0);
  const auto declaration = kept::catalog::readDeclaration(relation);
  if (!declaration || !declaration->security_invoker || superuser()) PG_RETURN_BOOL(true);
  // The check takes a subtransaction, which a parallel plan cannot have.
  PG_RETURN_BOOL(!IsInParallelMode() && kept::planner::hasSourceRights(relation));
}

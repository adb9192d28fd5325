#include "pg/ddl.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/defrem.h"
#include "commands/tablecmds.h"
}

namespace kept::pg {

Oid defineIndex(Oid relation, IndexStmt* statement) {
  return call(DefineIndex, relation, statement, InvalidOid, InvalidOid, InvalidOid,
#if PG_VERSION_NUM >= 160000
              -1,
#endif
              false, false, false, false, true)
      .objectId;
}

Oid lockForRefresh(const RangeVar* name, int lock_mode) {
#if PG_VERSION_NUM >= 170000
  return call(RangeVarGetRelidExtended, name, lock_mode, 0, RangeVarCallbackMaintainsTable, nullptr);
#else
  return call(RangeVarGetRelidExtended, name, lock_mode, 0, RangeVarCallbackOwnsTable, nullptr);
#endif
}

void replaceViewQuery(CreateTableAsStmt* statement, Query* query) {
  statement->query = as<Node>(query);
#if PG_VERSION_NUM >= 180000
  statement->into->viewQuery = copy(query);
#else
  statement->into->viewQuery = as<Node>(copy(query));
#endif
}

bool hasWithoutOverlaps([[maybe_unused]] const Constraint* constraint) {
#if PG_VERSION_NUM >= 180000
  return constraint->without_overlaps;
#else
  return false;
#endif
}

bool hasStorageClause([[maybe_unused]] const ColumnDef* column) {
#if PG_VERSION_NUM >= 160000
  return column->storage_name != nullptr;
#else
  return false;
#endif
}

}  // namespace kept::pg

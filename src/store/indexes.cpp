#include "store/indexes.hpp"

#include "pg/compat/ddl.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_am.h"
#include "commands/defrem.h"
}

namespace kept::store {

bool fitsInBtree(const ColumnType& type) {
  if (!OidIsValid(pg::call(GetDefaultOpClass, type.type, BTREE_AM_OID))) return false;
  const int widest = pg::call(type_maximum_size, type.type, type.modifier);
  return pg::call(get_typlen, type.type) > 0 || (widest > 0 && widest <= 256);
}

Oid buildIndex(Oid relation, const char* label, const char* method, List* elements, char* tablespace) {
  auto* statement = KEPT_NODE(IndexStmt);
  const std::string name = pg::relationName(relation);
  statement->idxname = pg::call(ChooseRelationName, name.c_str(), nullptr, label,
                                pg::call(get_rel_namespace, relation), false);
  statement->relation = pg::call(makeRangeVar, nullptr, pg::copyText(name), -1);
  statement->accessMethod = pg::copyText(method);
  statement->indexParams = elements;
  statement->tableSpace = tablespace;
  statement->transformed = true;
  const Oid index = pg::defineIndex(relation, statement);
  pg::call(CommandCounterIncrement);
  return index;
}

}  // namespace kept::store

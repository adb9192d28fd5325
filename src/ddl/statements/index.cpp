// CREATE INDEX on a kept view.
#include "catalog/declaration/bindings.hpp"
#include "catalog/rights.hpp"
#include "ddl/handlers.hpp"
#include "feed/sync/commit.hpp"
#include "stats/fields/fields.hpp"
#include "view/restored.hpp"

#include "pg/postgres.hpp"

namespace kept::ddl {
namespace {

bool mayBringField(const IndexElem* element) { return element->expr != nullptr || element->collation != NIL; }

}  // namespace

void indexView(pg::Utility& utility) {
  const auto* statement = pg::as<IndexStmt>(utility.statement());
  const Oid view = catalog::findRelation(statement->relation);
  if (IsBinaryUpgrade || !catalog::isKept(view)) return utility.proceed();
  const auto proceed = [&] {
    utility.proceed();
    if (view::awaitsFill(view)) feed::noteRestoreAtCommit();
  };
  if (!pg::each<IndexElem>(statement->indexParams).any(mayBringField) || !catalog::owns(view))
    return proceed();
  // Two sessions that each asked for the stronger lock only afterwards would deadlock.
  utility.requireWritable();
  if (!statement->concurrent) pg::call(LockRelationOid, view, ExclusiveLock);
  proceed();
  pg::call(LockRelationOid, view, ExclusiveLock);
  pg::call(CommandCounterIncrement);
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  if (auto declaration = catalog::readDeclaration(view)) {
    stats::addIndexFields(declaration->fields, view);
    stats::storeFields(view, *declaration);
  }
}

}  // namespace kept::ddl

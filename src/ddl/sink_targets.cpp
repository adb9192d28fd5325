// DDL and TRUNCATE can change the rows of a sink's table. The sink then compares it with the view.
#include "catalog/declaration/bindings.hpp"
#include "ddl/handlers.hpp"
#include "pg/hooks/objects.hpp"
#include "pg/internals/heap_pages.hpp"
#include "sinks/sinks.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_inherits.h"
}

namespace kept::ddl {
namespace {

// A table that is being created is not yet in the catalog. Only a part of a sink's table is asked, since
// another may have no file, as a temporary one after a crash.
bool mayHaveRows(Oid relation) {
  const char kind = pg::call(get_rel_relkind, relation);
  if (kind != RELKIND_RELATION) return kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_FOREIGN_TABLE;
  return pg::pageCount(pg::OpenRelation(relation, AccessShareLock).get()) > 0;
}

void compareColumnAgain(Oid table, const std::string& column) {
  sinks::compareAgain(
      table, [&](const catalog::DeclaredSink& sink) { return std::ranges::count(sink.columns, column) > 0; });
}

void followTargetChange(const pg::ObjectChange& change) {
  using Kind = pg::ObjectChange::Kind;
  const auto has_rows = [&](const catalog::DeclaredSink& /*sink*/) { return mayHaveRows(change.object); };
  if (change.kind == Kind::Altered && change.catalog == InheritsRelationId)
    sinks::compareAgain(change.parent, has_rows);
  if (change.kind != Kind::Dropped || change.catalog != RelationRelationId) return;
  if (change.column == 0) return sinks::compareAgain(change.object, has_rows);
  compareColumnAgain(change.object, pg::call(get_attname, change.object, change.column, false));
}

}  // namespace

// A new column may be one of the view's. A new type may round, and USING may compute anything.
void alterTargetColumns(pg::Utility& utility) {
  const auto* statement = pg::as<AlterTableStmt>(utility.statement());
  std::vector<std::string> columns;
  bool adds = false;
  for (const auto* command : pg::each<AlterTableCmd>(statement->cmds)) {
    if (command->subtype == AT_AlterColumnType) columns.emplace_back(command->name);
    adds = adds || command->subtype == AT_AddColumn;
  }
  utility.proceed();
  for (const std::string& column : columns)
    compareColumnAgain(catalog::findRelation(statement->relation), column);
  if (adds) sinks::takeAddedColumns(catalog::findRelation(statement->relation));
}

void installTargetHooks() {
  pg::onObjectChange(followTargetChange);
  pg::onTruncation([](Oid table) {
    sinks::compareAgain(table, [](const catalog::DeclaredSink& /*sink*/) { return true; });
  });
}

}  // namespace kept::ddl

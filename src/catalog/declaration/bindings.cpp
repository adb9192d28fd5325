#include "catalog/declaration/bindings.hpp"

#include "catalog/columns.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/varlena.h"
}

namespace kept::catalog {
namespace {

// Renaming a schema locks nothing. This lock is ours alone: PostgreSQL's on a schema have part 0.
constexpr std::uint16_t kSchemaName = 1;

}  // namespace

std::vector<std::string> partsOfName(const std::string& name) {
  List* parts = NIL;
  if (!pg::call(SplitIdentifierString, pg::copyText(name), '.', &parts)) return {};
  return mapped(pg::each<char>(parts), [](const char* part) { return std::string(part); });
}

Oid findRelation(const RangeVar* name) {
  return name != nullptr ? pg::guard([&] { return RangeVarGetRelid(name, NoLock, true); }) : InvalidOid;
}

bool isRelationName(const std::string& text) {
  const std::size_t parts = partsOfName(text).size();
  return parts == 1 || parts == 2;
}

Oid boundRelation(const std::string& name) {
  const std::vector<std::string> parts = partsOfName(name);
  const Oid schema = parts.size() == 2 ? pg::call(get_namespace_oid, parts[0].c_str(), true) : InvalidOid;
  return OidIsValid(schema) ? pg::call(get_relname_relid, parts[1].c_str(), schema) : InvalidOid;
}

bool isTable(Oid relation) {
  const char kind = pg::call(get_rel_relkind, relation);
  return kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_FOREIGN_TABLE;
}

std::string bind(Oid relation) {
  const pg::OpenRelation open(relation, AccessShareLock);
  pg::call(LockDatabaseObject, NamespaceRelationId, open->rd_rel->relnamespace, kSchemaName, ShareLock);
  return pg::qualifiedRelationName(relation);
}

void lockSchemaName(Oid schema) {
  pg::call(LockDatabaseObject, NamespaceRelationId, schema, kSchemaName, ExclusiveLock);
}

void bindReplacement(Oid view) {
  pg::call(deleteDependencyRecordsForClass, RelationRelationId, view, RelationRelationId, DEPENDENCY_NORMAL);
  const ObjectAddress replacement{RelationRelationId, view, 0};
  const ObjectAddress target{RelationRelationId,
                             boundRelation(readDeclaration(view).value_or(Declaration{}).replaces), 0};
  if (target.objectId != view && pg::call(get_rel_relkind, target.objectId) == RELKIND_MATVIEW &&
      pg::call(pg::ownsRelation, target.objectId, GetUserId()))
    pg::call(recordDependencyOn, &replacement, &target, DEPENDENCY_NORMAL);
  pg::call(CommandCounterIncrement);
}

std::vector<Oid> viewsWithSinks() { return keptViews("\"sinks\""); }

ViewSinks allSinks() {
  ViewSinks sinks;
  for (const Oid view : viewsWithSinks()) {
    for (const DeclaredSink& sink : readDeclaration(view).value_or(Declaration{}).sinks)
      sinks.emplace_back(view, sink);
  }
  return sinks;
}

std::vector<Oid> viewsWithBindings() {
  std::vector<Oid> views;
  std::ranges::set_union(viewsWithSinks(), keptViews("\"replaces\""), std::back_inserter(views));
  return views;
}

}  // namespace kept::catalog

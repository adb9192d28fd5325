// DROP CONNECTION, SOURCE and SINK. PostgreSQL's own CASCADE would drop only a table's trigger, and this one
// drops the table.
#include "api/sinks.hpp"
#include "catalog/readers.hpp"
#include "catalog/rights.hpp"
#include "kafka/objects/sql.hpp"
#include "kafka/statements/statements.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_foreign_server.h"
#include "foreign/foreign.h"
}

namespace kept::kafka {
namespace {

struct Dependents {
  std::vector<Definition> sinks{};
  std::vector<Oid> tables{};
  std::vector<Oid> sources{};
};

void dropRelation(Oid relation) {
  pg::call(LockRelationOid, relation, AccessExclusiveLock);
  const char kind = pg::call(get_rel_relkind, relation);
  if (kind == '\0') return;
  const pg::AsRole owner(pg::relationOwner(relation));
  runDdl((kind == RELKIND_FOREIGN_TABLE ? "DROP FOREIGN TABLE " : "DROP TABLE ") +
         pg::qualifiedRelationName(relation) + " CASCADE");
}

void dropDependents(const Drop& statement, const Dependents& found) {
  std::vector<std::string> names;
  for (const Definition& sink : found.sinks) names.push_back("sink " + pg::quoteIdentifier(sink.name));
  for (const Oid table : found.tables) names.push_back("table " + pg::qualifiedRelationName(table));
  for (const Oid source : found.sources)
    names.push_back("source " + pg::quoteIdentifier(pg::relationName(source)));
  if (names.empty()) return;
  if (!statement.cascade)
    pg::raise(
        {ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
         "cannot drop " + statement.kind + " \"" + statement.name + "\" because other objects depend on it",
         "They are " + pg::join(names) + '.', "Use DROP ... CASCADE to drop the dependent objects too."});
  pg::notice({.message = "drop cascades to " + pg::join(names)});
  std::ranges::for_each(found.sinks, removeSink);
  std::ranges::for_each(found.tables, dropRelation);
  std::ranges::for_each(found.sources, dropRelation);
}

[[noreturn]] void refuseDrop(const Drop& statement) {
  pg::raise({ERRCODE_INSUFFICIENT_PRIVILEGE, "must be owner of " + statement.kind + ' ' + statement.name});
}

// Each answers whether there was one.
bool dropSource(const Drop& statement) {
  const Oid source = findSource(statement.name);
  if (!OidIsValid(source)) return false;
  if (!catalog::owns(source)) refuseDrop(statement);
  pg::call(LockRelationOid, source, AccessExclusiveLock);
  if (findSource(statement.name) != source) return dropSource(statement);
  Dependents found;
  for (const Definition& table : allTables()) {
    if (table.source == source) found.tables.push_back(table.relation);
  }
  dropDependents(statement, found);
  runDdl("DROP FOREIGN TABLE " + pg::qualifiedRelationName(source) + (statement.cascade ? " CASCADE" : ""));
  return true;
}

bool dropConnection(const Drop& statement) {
  const Oid connection = findConnection(statement.name);
  if (!OidIsValid(connection)) return false;
  if (!pg::call(has_privs_of_role, GetUserId(), pg::call(GetForeignServer, connection)->owner))
    refuseDrop(statement);
  pg::call(LockDatabaseObject, ForeignServerRelationId, connection, 0, AccessExclusiveLock);
  if (findConnection(statement.name) != connection) return dropConnection(statement);
  Dependents found;
  std::ranges::copy_if(allSinks(), std::back_inserter(found.sinks),
                       [&](const Definition& sink) { return sink.uses(connection); });
  for (const Definition& table : allTables()) {
    if (table.uses(connection)) found.tables.push_back(table.relation);
  }
  for (const auto& [kind, object] : catalog::dependentsOf(ForeignServerRelationId, connection)) {
    if (kind == RelationRelationId && object != findAnchor(connection)) found.sources.push_back(object);
  }
  dropDependents(statement, found);
  // What is left is part of the connection: its anchor and its mappings.
  const pg::WithSettings quiet(pg::Settings{{"client_min_messages", "warning"}});
  runDdl("DROP SERVER " + pg::quoteIdentifier(statement.name) + " CASCADE");
  return true;
}

bool dropAnySink(const Drop& statement) {
  if (!api::sinkExists(statement.name)) return false;
  api::dropSink(statement.name);
  return true;
}

}  // namespace

void execute(const Drop& statement) {
  if ((statement.kind == "connection" ? dropConnection
       : statement.kind == "source"   ? dropSource
                                      : dropAnySink)(statement))
    return;
  const std::string missing = statement.kind + " \"" + statement.name + "\" does not exist";
  if (!statement.if_exists) pg::raise({ERRCODE_UNDEFINED_OBJECT, missing});
  pg::notice({.message = missing + ", skipping"});
}

}  // namespace kept::kafka

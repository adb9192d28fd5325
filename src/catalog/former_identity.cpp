#include "catalog/former_identity.hpp"

#include <map>
#include <set>

#include "catalog/declaration/bindings.hpp"
#include "catalog/declaration/declaration.hpp"
#include "catalog/declaration/json.hpp"
#include "catalog/readers.hpp"
#include "catalog/tables/progress.hpp"
#include "pg/handles.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/partition.h"
#include "catalog/pg_subscription_rel.h"
#include "commands/seclabel.h"
}

namespace kept::catalog {
namespace {

constexpr std::string_view kWas = "replica identity was ";
// A JSON object from names to identities follows. In a restored copy the role that restored it comes first.
constexpr std::string_view kWere = "replica identities were ";

// Whoever owns a schema can write its label.
void readRestored(const std::string& copy) {
  const auto role = static_cast<Oid>(std::stoul(copy));
  for (const auto& [name, identity] : Json::parse(copy.substr(copy.find('{'))).members()) {
    const Oid table = boundRelation(name);
    if (pg::call(get_rel_relkind, table) != RELKIND_RELATION) continue;
    pg::call(LockRelationOid, table, AccessShareLock);
    if (logsWholeRows(table) && !formerIdentity(table) && pg::call(pg::ownsRelation, table, role))
      setFormerIdentity(table, identity.text());
  }
}

Labels wantedCopies(const std::map<Oid, Progress>& views) {
  std::map<Oid, std::vector<std::pair<std::string, std::string>>> by_schema;
  std::set<Oid> copied;
  for (const auto& [view, progress] : views) {
    for (const Oid table : progress.whole_row_tables) {
      const auto identity = copied.insert(table).second ? formerIdentity(table) : std::nullopt;
      if (identity)
        by_schema[pg::call(get_rel_namespace, view)].emplace_back(pg::qualifiedRelationName(table),
                                                                  jsonText(*identity));
    }
  }
  Labels copies;
  for (const auto& [schema, members] : by_schema) copies[schema] = jsonObject(members);
  return copies;
}

}  // namespace

std::optional<std::string> formerIdentity(Oid table) {
  const ObjectAddress address{TypeRelationId, pg::call(get_rel_type_id, table), 0};
  const char* label = pg::call(GetSecurityLabel, &address, kLabelProvider);
  return label != nullptr && isIdentityOfTable(label) ? std::optional<std::string>(label + kWas.size())
                                                      : std::nullopt;
}

void setFormerIdentity(Oid table, const std::optional<std::string>& identity) {
  setLabel(TypeRelationId, pg::call(get_rel_type_id, table),
           identity ? std::optional(std::string(kWas) + *identity) : std::nullopt);
}

std::vector<Oid> tablesWithFormerIdentity() {
  std::vector<Oid> tables;
  for (const auto& entry : labelsIn(TypeRelationId, kWas)) {
    if (const Oid table = pg::call(get_typ_typrelid, entry.first)) tables.push_back(table);
  }
  return tables;
}

void exchangeIdentityCopies() {
  const std::map<Oid, Progress> views =
      OidIsValid(pg::extensionSchema()) ? readAllProgress() : std::map<Oid, Progress>();
  Labels present = labelsIn(NamespaceRelationId, kWere);
  std::set<Oid> unread;
  for (const auto& entry : present) {
    // Once a view has its rows, the restore has made every table.
    const auto filled = [&](const auto& view) {
      return !view.second.whole_row_tables.empty() && pg::call(get_rel_namespace, view.first) == entry.first;
    };
    if (entry.second.starts_with('{')) continue;
    std::ranges::any_of(views, filled) ? readRestored(entry.second)
                                       : static_cast<void>(unread.insert(entry.first));
  }
  Labels wanted = wantedCopies(views);
  for (const auto& entry : present) wanted.try_emplace(entry.first);
  for (const auto& [schema, copy] : wanted) {
    if (unread.contains(schema) || copy == present[schema]) continue;
    pg::call(LockDatabaseObject, NamespaceRelationId, schema, 0,
             ShareUpdateExclusiveLock);  // as SECURITY LABEL does
    if (pg::CachedRow(NAMESPACEOID, schema))
      setLabel(NamespaceRelationId, schema,
               copy.empty() ? std::nullopt : std::optional(std::string(kWere) + copy));
  }
}

void markCopyAsRestored(Oid schema, const char* label) {
  const std::string copy = std::strchr(label, '{');
  for (const auto& member : Json::parse(copy).members()) static_cast<void>(member.second.text());
  setLabel(NamespaceRelationId, schema, std::string(kWere) + std::to_string(GetUserId()) + ' ' + copy);
}

void adoptTableLabels() {
  for (const auto& [table, identity] : labelsIn(RelationRelationId, kWas)) {
    setFormerIdentity(table, identity);
    setLabel(RelationRelationId, table, std::nullopt);
  }
}

bool isIdentityOfTable(std::string_view label) { return label.starts_with(kWas); }

bool isIdentityCopy(std::string_view label) {
  return label.starts_with(kWere) && label.find('{') != std::string_view::npos;
}

bool logsWholeRows(Oid leaf) {
  const pg::CachedRow row(RELOID, leaf);
  return row.form<FormData_pg_class>()->relreplident == REPLICA_IDENTITY_FULL ||
         row.form<FormData_pg_class>()->relkind == RELKIND_MATVIEW;
}

bool isSubscribed(Oid table) {
  List* tables = pg::call(get_rel_relispartition, table) ? pg::call(get_partition_ancestors, table) : NIL;
  pg::appendOid(tables, table);
  bool found = false;
  for (const Oid named : pg::each<Oid>(tables)) {
    scanCatalog(SubscriptionRelRelationId, SubscriptionRelSrrelidSrsubidIndexId,
                {{Anum_pg_subscription_rel_srrelid, named}}, [&](const void* /*row*/) { found = true; });
  }
  return found;
}

bool isSubscribedByIndex(Oid table) {
  return pg::CachedRow(RELOID, table).form<FormData_pg_class>()->relreplident == REPLICA_IDENTITY_INDEX &&
         isSubscribed(table);
}

}  // namespace kept::catalog

#include "catalog/subscribed.hpp"

#include "catalog/readers.hpp"
#include "pg/handles.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/partition.h"
#include "catalog/pg_subscription_rel.h"
}

namespace kept::catalog {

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

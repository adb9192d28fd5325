// The replica identity that a table had before pg_kept set FULL: "default", "nothing" or "index NAME".
//
// A dump of the table alone must not mention pg_kept, and a whole dump must not lose this. So it is a label
// on the table's row type, which no dump holds and which goes with the table. Workers keep a copy, by
// name, as a label on the schema of a view that needs the table, and read that back after a restore.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pg/fwd.hpp"

namespace kept::catalog {

bool logsWholeRows(Oid leaf);

std::optional<std::string> formerIdentity(Oid table);
void setFormerIdentity(Oid table, const std::optional<std::string>& identity);
std::vector<Oid> tablesWithFormerIdentity();

// For a worker. It reads the copies that a restore has brought, and brings the others up to date.
void exchangeIdentityCopies();

// After a SECURITY LABEL statement on a schema.
void markCopyAsRestored(Oid schema, const char* label);

// 0.1.0 labelled the table itself, and so do its dumps.
void adoptTableLabels();

bool isIdentityOfTable(std::string_view label);
bool isIdentityCopy(std::string_view label);

// Whether a logical subscription writes this table or a partitioned table above it.
bool isSubscribed(Oid table);

// Whether one finds the table's rows by a replica identity index, as it could not after FULL was set.
bool isSubscribedByIndex(Oid table);

}  // namespace kept::catalog

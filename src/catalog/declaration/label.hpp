// A declaration as the text of a security label: one JSON object, which names columns so that it
// means the same after a restore.
//
//   {"format": 1, "schema": "declared", "not_null": ["id"],
//    "keys": [{"columns": ["id"], "primary": true, "name": "by_id"}],
//    "sinks": [{"name": "out", "target": "public.t", "columns": ["id"], "key": ["id"], "enforced": true}],
//    "fields": {"last": 2, "partition_by": [2],
//               "list": [{"id": 1, "expression": "$1"}, {"id": 2, "expression": "kept.bucket(16, $1)"}]},
//    "options": {"maintain": "manual"}, "populated": true, "settings": {"TimeZone": "UTC"}}
//
// Only "format" is required. "schema" is "declared" or "frozen", and the names and types that it
// declares are the view's own. An unknown member is refused, as to ignore it could change a result.
#pragma once

#include <string>

#include "catalog/columns.hpp"
#include "catalog/declaration/declaration.hpp"

namespace kept::catalog {

std::string encodeLabel(const Declaration& declaration, const ColumnTypes& columns);

// An owner can write a label by hand, so this raises for any text that `encodeLabel` could not mean.
Declaration decodeLabel(const std::string& label, Oid view, const ColumnTypes& columns);

// Raises for keys that no index could hold, or that contradict each other or the nullability.
void checkKeys(const Declaration& declaration, const ColumnTypes& columns);

}  // namespace kept::catalog

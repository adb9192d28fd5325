// Gives a materialized view's own columns other types.
#pragma once

#include "catalog/columns.hpp"

namespace kept::ddl {

// The numbers of the view's columns that are not of these types and collations.
std::vector<int> columnsToRetype(Oid view, const ColumnTypes& wanted);

// Empties the view, and rebuilds its indexes. Raises if anything else depends on one of those columns.
// The caller holds AccessExclusiveLock.
void retypeColumns(Oid view, const ColumnTypes& wanted);

}  // namespace kept::ddl

// Finds the source row on which a view's query fails.
#pragma once

#include "catalog/tables/error_rows.hpp"
#include "pg/error.hpp"
#include "row/version.hpp"

namespace kept::view {

bool mayComeFromRow(const pg::Report& error);

// Among the latest rows. It finds none if no one row is to blame, if a table is locked, or in `patience`.
catalog::ErrorRows findErrorRows(Oid view, const pg::Report& error, Timestamp patience);

enum class Verdict {
  StillFails,
  Mended,   // those rows are, though others may fail
  Unknown,  // only the whole query can tell
};

// For a view in error. It reads only the rows that were found, and those that they join.
Verdict checkErrorRows(Oid view, const pg::Report& error);

}  // namespace kept::view

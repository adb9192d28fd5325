// Finds the source row on which a view's query fails.
#pragma once

#include "catalog/tables/error_rows.hpp"
#include "pg/error.hpp"
#include "row/version.hpp"

namespace kept::view {

bool mayComeFromRow(const pg::Report& error);

// Among the latest rows. It finds none if no one row is to blame, if a table is locked, or in `patience`.
catalog::ErrorRows findErrorRows(Oid view, const pg::Report& error, Timestamp patience);

// Where in the WAL a batch's rows were written.
struct Writes {
  std::vector<Oid> tables{};
  Lsn first = 0;  // the starts of two records
  Lsn last = 0;
  FullXid oldest_writer = 0;
};

// After a batch has failed: whether one of its rows is sure to make the whole query fail in the same way, so
// that no recompute need show it. If so it saves the rows. The caller has locked the view and the tables.
bool proveFailure(Oid view, const pg::Report& error, const Writes& writes);

enum class Verdict {
  StillFails,
  Mended,   // those rows are, though others may fail
  Unknown,  // only the whole query can tell
};

// For a view in error. It reads only the rows that were found, and those that they join.
Verdict checkErrorRows(Oid view, const pg::Report& error);

}  // namespace kept::view

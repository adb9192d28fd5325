// Finds in the WAL where rows were written, so that the other pages need not be read.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "pg/fwd.hpp"

struct XLogReaderState;

namespace kept::pg {

// From the end of a record, which may be the end of a page too. Needs a guard.
void beginReadingAfter(XLogReaderState* reader, Lsn end);

// Whose rows a record changes. A catalog that has been rewritten passes for a table.
enum class RowsOf { None, Catalog, Table };
RowsOf rowsChangedBy(XLogReaderState* reader) noexcept;

using PagesByRelation = std::map<Oid, std::set<std::uint32_t>>;

// The pages of these locked relations on which a row was inserted, updated or deleted between two ends of
// records. `to` must be flushed. Raises if that WAL is gone.
PagesByRelation pagesWrittenBetween(const std::vector<Oid>& relations, Lsn from, Lsn to);

// The same, but for each relation that was written or truncated, the end of the last such record.
std::map<Oid, Lsn> lastWritesBetween(const std::vector<Oid>& relations, Lsn from, Lsn to);

}  // namespace kept::pg

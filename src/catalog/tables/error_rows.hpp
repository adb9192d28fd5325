// The source rows on which a view's query fails, in kept.error_rows. They are written with the view's error.
#pragma once

#include <string>
#include <vector>

#include "pg/fwd.hpp"

namespace kept::catalog {

struct SourceRow {
  std::size_t scan = 0;  // the place of its table among those that the query reads
  Oid table = 0;
  std::vector<std::string> columns{};  // of a key, or else those that say where the row is stored
  std::vector<std::string> values{};
};

// The query fails on these together: at most one row for each of its scans.
struct ErrorRows {
  std::vector<SourceRow> rows{};  // the first is the one to name
  bool conclusive = false;        // it fails for as long as they do, whatever else its tables hold
};

ErrorRows readErrorRows(Oid view);
void saveErrorRows(Oid view, const ErrorRows& found);

}  // namespace kept::catalog

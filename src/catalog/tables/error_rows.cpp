#include "catalog/tables/error_rows.hpp"

#include "catalog/columns.hpp"
#include "catalog/tables/system_table.hpp"

#include "pg/postgres.hpp"

namespace kept::catalog {
namespace {

constexpr const char* kErrorRows = "error_rows";
enum ErrorRowColumn { kIsNamed = 1, kIsConclusive, kScanNumber, kScannedTable, kKeyColumns, kKeyValues };

}  // namespace

ErrorRows readErrorRows(Oid view) {
  ErrorRows found;
  if (!hasSystemTable(kErrorRows)) return found;
  for (const SystemRow& row : SystemTable(kErrorRows).find(view)) {
    const auto value = [&](int column) { return row.at(column).value_or(0); };
    found.conclusive = DatumGetBool(value(kIsConclusive));
    found.rows.insert(
        DatumGetBool(value(kIsNamed)) ? found.rows.begin() : found.rows.end(),
        {static_cast<std::size_t>(DatumGetInt64(value(kScanNumber))), DatumGetObjectId(value(kScannedTable)),
         mapped(elementsOf(value(kKeyColumns)), textOf), mapped(elementsOf(value(kKeyValues)), textOf)});
  }
  return found;
}

void saveErrorRows(Oid view, const ErrorRows& found) {
  if (!hasSystemTable(kErrorRows)) return;
  SystemTable table(kErrorRows);
  table.erase(view);
  for (const SourceRow& row : found.rows) {
    table.add({ObjectIdGetDatum(view), BoolGetDatum(&row == found.rows.data()),
               BoolGetDatum(found.conclusive), Int64GetDatum(static_cast<std::int64_t>(row.scan)),
               ObjectIdGetDatum(row.table), textArray(row.columns), textArray(row.values)});
  }
}

}  // namespace kept::catalog

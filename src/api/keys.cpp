// kept.keys, kept.unconfirmed_keys and kept.replan.
#include "catalog/columns.hpp"
#include "catalog/extension_version.hpp"
#include "catalog/rights.hpp"
#include "catalog/tables/system_table.hpp"
#include "pg/locks.hpp"
#include "pg/postgres.hpp"
#include "pg/values/result_set.hpp"
#include "view/keys/key_state.hpp"
#include "view/keys/key_trust.hpp"

namespace kept::api {
namespace {

struct KeyLine {
  std::vector<std::string> columns;
  bool primary;
  const char* status;
  view::KeyRecord record;
};

KeyLine analyzedLine(const view::KeyState& state, const ColumnTypes& columns) {
  KeyLine line{catalog::columnNames(columns, state.key.columns), state.key.primary, "unconfirmed",
               state.lostRecord()};
  // A restore brings a view's indexes after its label.
  if (state.deservesTrust() && (state.trusted() || state.indexes.empty())) {
    line.status = state.proof ? "confirmed" : "enforced";
    line.record = state.trustedRecord();
  } else if (state.deservesTrust()) {
    line.record.reason = "it holds again, and will be trusted when the view's rows have caught up";
  }
  return line;
}

KeyLine recordedLine(const view::KeyState& state, const ColumnTypes& columns) {
  KeyLine line{catalog::columnNames(columns, state.key.columns), state.key.primary, "confirmed",
               state.record};
  if (state.record.since || (state.record.derivation.empty() && !state.enforced)) {
    line.status = "unconfirmed";
    line.record = state.lostRecord();
  } else if (state.record.derivation.empty()) {
    line.status = "enforced";
  }
  return line;
}

// Monitoring must neither wait for a migration nor hold one up. So the analysis does not wait for
// a lock and gives its locks back, and the last review's answer stands in where it cannot run.
std::vector<KeyLine> linesOf(Oid view) {
  std::vector<KeyLine> lines;
  const auto describe = [&](const std::vector<view::KeyState>& keys, auto line) {
    const ColumnTypes columns = catalog::columnsOf(view);
    for (const view::KeyState& state : columns.empty() ? std::vector<view::KeyState>{} : keys)
      lines.push_back(line(state, columns));
  };
  const auto failure = pg::tryAside([&] {
    const auto impatient = pg::lockTimeout(1);
    describe(view::inspectKeys(view), analyzedLine);
  });
  if (!failure) return lines;
  if (failure->cancels()) throw pg::Error(*failure);
  lines.clear();
  describe(view::recordedKeys(view), recordedLine);
  return lines;
}

void addKeyRow(const pg::ResultSet& result, Oid view, const KeyLine& line) {
  const view::KeyRecord& record = line.record;
  const auto when = [](bool known, Datum value) { return known ? std::optional(value) : std::nullopt; };
  const bool lost = record.since.has_value();
  result.add({ObjectIdGetDatum(view), catalog::textArray(line.columns), BoolGetDatum(line.primary),
              catalog::textDatum(line.status),
              when(!lost, catalog::textDatum(record.derivation.empty() ? "checked against the rows"
                                                                       : record.derivation)),
              when(lost, catalog::textDatum(record.reason)), when(lost, catalog::textDatum(record.version)),
              when(lost, TimestampTzGetDatum(record.since.value_or(0)))});
}

void replan(std::optional<Oid> only) {
  if (only) {
    catalog::requireOwned(*only);
    catalog::requireDeclaration(*only);
    return view::replanKeys(*only);
  }
  for (const Oid view : catalog::keptViews()) {
    if (catalog::isKept(view) && catalog::owns(view)) view::replanKeys(view);
  }
}

}  // namespace
}  // namespace kept::api

using namespace kept;

KEPT_FUNCTION(kept_key_states) {
  catalog::requireMatchingVersion();
  const pg::ResultSet result(fcinfo);
  for (const Oid view : catalog::keptViews()) {
    if (!catalog::mayMonitor(view)) continue;
    for (const api::KeyLine& line : api::linesOf(view)) api::addKeyRow(result, view, line);
  }
  return 0;
}

KEPT_FUNCTION(kept_replan) {
  pg::call(PreventCommandIfReadOnly, "kept.replan");
  catalog::requireMatchingVersion();
  api::replan(PG_ARGISNULL(0) ? std::nullopt : std::optional(PG_GETARG_OID(0)));
  PG_RETURN_VOID();
}

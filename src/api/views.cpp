// kept.views and kept.progress.
#include <array>

#include "catalog/declaration/bindings.hpp"
#include "catalog/extension_version.hpp"
#include "catalog/rights.hpp"
#include "pg/process/activity.hpp"
#include "pg/values/result_set.hpp"
#include "planner/reader_rights.hpp"
#include "view/mode.hpp"
#include "view/status.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_authid.h"
}

namespace kept::api {
namespace {

using Value = std::optional<Datum>;

Datum intervalOf(std::int64_t microseconds) {
  auto* interval = pg::allocate<Interval>();
  interval->time = microseconds;
  return IntervalPGetDatum(interval);
}

Value rowsOf(const view::Status& status, bool by_triggers) {
  if (!pg::call(has_privs_of_role, GetUserId(), ROLE_PG_READ_ALL_STATS) &&
      !planner::hasSourceRights(status.view))
    return std::nullopt;
  const auto rows = by_triggers ? view::countRows(status.view) : status.progress.rows;
  return rows ? Value(Int64GetDatum(*rows)) : std::nullopt;
}

void addViewRow(const pg::ResultSet& result, const view::Status& status) {
  const catalog::Progress& progress = status.progress;
  const catalog::Maintain maintain = status.declaration.maintain;
  const bool populated = status.state != catalog::State::Unpopulated;
  const auto if_populated = [&](Datum value) { return populated ? Value(value) : std::nullopt; };
  const bool behind = status.behind_since != 0;
  const Lsn present = view::presentPosition();
  const bool by_triggers = view::modeOf(maintain).isKeptByWriters();
  const Lsn version = by_triggers ? present : status.version;
  const Timestamp refreshed =
      by_triggers && !status.failure ? GetCurrentTimestamp() : progress.last_refreshed;
  const Oid replaced = catalog::boundRelation(status.declaration.replaces);
  result.add(
      {ObjectIdGetDatum(status.view),
       pg::textOrNull(std::array{"async", "immediate", "manual"}.at(static_cast<std::size_t>(maintain))),
       BoolGetDatum(status.declaration.declared), pg::textOrNull(catalog::nameOf(status.state)),
       pg::textOrNull(progress.incremental ? "incremental" : "recompute"),
       if_populated(UInt64GetDatum(version)),
       if_populated(
           intervalOf(behind ? std::max<Timestamp>(GetCurrentTimestamp() - status.behind_since, 1) : 0)),
       if_populated(UInt64GetDatum(behind && present > version ? present - version : 0)),
       rowsOf(status, by_triggers), if_populated(TimestampTzGetDatum(refreshed)),
       Int64GetDatum(progress.batches), Int64GetDatum(progress.recomputes),
       pg::textOrNull(status.failure ? view::reportFor(*status.failure, status.view).message : ""),
       pg::textOrNull(status.worker.value_or("")),
       OidIsValid(replaced) ? Value(ObjectIdGetDatum(replaced)) : std::nullopt});
}

}  // namespace
}  // namespace kept::api

using namespace kept;

KEPT_FUNCTION(kept_view_states) {
  catalog::requireMatchingVersion();
  const pg::ResultSet result(fcinfo);
  for (const auto& status : view::viewStatuses()) api::addViewRow(result, status);
  return 0;
}

KEPT_FUNCTION(kept_fills) {
  constexpr std::array kPhases{"building state", "computing rows", "reading stored rows", "writing changes"};
  catalog::requireMatchingVersion();
  const pg::ResultSet result(fcinfo);
  for (const pg::Activity& fill : pg::activities()) {
    // A view that is being created has no owner yet that others could see.
    if (!catalog::mayMonitor(fill.relation) && !pg::call(has_privs_of_role, GetUserId(), fill.role)) continue;
    result.add({Int32GetDatum(fill.pid), ObjectIdGetDatum(fill.relation),
                pg::textOrNull(kPhases.at(static_cast<std::size_t>(fill.phase))),
                Int64GetDatum(fill.rows_done),
                fill.rows_expected > 0 ? std::optional(Int64GetDatum(fill.rows_expected)) : std::nullopt});
  }
  return 0;
}

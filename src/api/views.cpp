// kept.views and kept.progress.
#include <array>

#include "catalog/declaration/bindings.hpp"
#include "catalog/extension_version.hpp"
#include "catalog/rights.hpp"
#include "catalog/tables/system_table.hpp"
#include "pg/process/activity.hpp"
#include "pg/values/result_set.hpp"
#include "planner/reader_rights.hpp"
#include "store/state/state_relation.hpp"
#include "view/status.hpp"
#include "view/writer.hpp"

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
  const bool by_triggers = maintain.isKeptByWriters();
  const Lsn version = by_triggers ? present : status.version;
  const Timestamp refreshed =
      by_triggers && !status.failure ? GetCurrentTimestamp() : progress.last_refreshed;
  const Oid replaced = catalog::boundRelation(status.declaration.replaces);
  result.add({ObjectIdGetDatum(status.view), pg::textOrNull(std::string(maintain.name)),
              BoolGetDatum(status.declaration.declared), pg::textOrNull(catalog::nameOf(status.state)),
              pg::textOrNull(view::isIncremental(status) ? "incremental" : "recompute"),
              if_populated(UInt64GetDatum(version)),
              if_populated(intervalOf(
                  behind ? std::max<Timestamp>(GetCurrentTimestamp() - status.behind_since, 1) : 0)),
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

// Like the rest of kept.views, it waits for no lock.
KEPT_FUNCTION(kept_state_bytes) {
  if (!catalog::mayMonitor(PG_GETARG_OID(0))) PG_RETURN_NULL();
  std::int64_t bytes = 0;
  for (const Oid state : store::statesOf(PG_GETARG_OID(0))) {
    if (!pg::call(ConditionalLockRelationOid, state, AccessShareLock) || !pg::CachedRow(RELOID, state))
      PG_RETURN_NULL();
    bytes += DatumGetInt64(
        pg::call(DirectFunctionCall1Coll, pg_total_relation_size, InvalidOid, ObjectIdGetDatum(state)));
    pg::call(UnlockRelationOid, state, AccessShareLock);
  }
  return Int64GetDatum(bytes);
}

KEPT_FUNCTION(kept_last_recompute) {
  const Oid view = PG_GETARG_OID(0);
  const std::string cause =
      catalog::mayMonitor(view) ? view::lastRecompute(catalog::progressOf(view, GetActiveSnapshot())) : "";
  if (cause.empty()) PG_RETURN_NULL();
  return catalog::textDatum(cause);
}

KEPT_FUNCTION(kept_error_row) {
  const Oid view = PG_GETARG_OID(0);
  const auto failure = catalog::mayMonitor(view) ? view::lastFailureOf(view) : std::nullopt;
  const std::string row = failure ? view::errorRowOf(*failure) : "";
  if (row.empty()) PG_RETURN_NULL();
  return catalog::textDatum(row);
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

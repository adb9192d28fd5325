// kept.progress.
#include <array>

#include "catalog/extension_version.hpp"
#include "catalog/rights.hpp"
#include "pg/process/activity.hpp"
#include "pg/values/result_set.hpp"

#include "pg/postgres.hpp"

KEPT_FUNCTION(kept_fills) {
  using namespace kept;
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

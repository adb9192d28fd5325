// kept.dependencies, kept.dependencies_plan, kept.stale_partitions and kept.refresh_stale.
#include "catalog/columns.hpp"
#include "catalog/declaration/json.hpp"
#include "catalog/rights.hpp"
#include "catalog/tables/system_table.hpp"
#include "manual/refresh_stale.hpp"
#include "manual/survey.hpp"
#include "pg/names.hpp"
#include "pg/values/result_set.hpp"
#include "planner/reader_rights.hpp"
#include "stats/statistics.hpp"
#include "view/lifecycle.hpp"

#include "pg/postgres.hpp"

namespace kept::api {
namespace {

catalog::Declaration lockToRead(Oid view) {
  catalog::Declaration declaration = catalog::requireDeclaration(catalog::lockVisible(view));
  if (declaration.security_invoker) planner::requireSourceRights(view);
  if (!planner::maySeeValues(view))
    pg::call(aclcheck_error, ACLCHECK_NO_PRIV, OBJECT_MATVIEW, pg::copyText(pg::relationName(view)));
  return declaration;
}

void requireManual(Oid view, const catalog::Declaration& declaration) {
  if (!declaration.maintain.followsChanges()) return;
  pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
             "materialized view " + pg::quotedRelationName(view) + " is not refreshed by hand",
             "Only a view with kept.maintain = 'manual' has stale targets.", "kept.views shows its lag."});
}

// A target that has no rows is made of the sources' values, so only the view's owner is shown it.
void listDependencies(Oid view, const pg::ResultSet& result) {
  const catalog::Declaration declaration = lockToRead(view);
  const bool sees_unbuilt = catalog::owns(view);
  manual::Surveying survey(view, declaration);
  const stats::Statistics built = stats::builtTargets(view, *survey.inputs().layout, GetActiveSnapshot());
  for (const auto& entry : survey->dependencies()) {
    if (!sees_unbuilt && !built.contains(entry.first)) continue;
    const Datum name = catalog::jsonbDatum(entry.first);
    for (const Oid source : survey->relationsFor(entry.first)) result.add({name, ObjectIdGetDatum(source)});
  }
}

std::optional<Datum> timeOrNull(std::optional<Timestamp> time) {
  return time ? std::optional(TimestampTzGetDatum(*time)) : std::nullopt;
}

void listStaleness(Oid view, const pg::ResultSet& result) {
  const catalog::Declaration declaration = lockToRead(view);
  requireManual(view, declaration);
  const bool sees_unbuilt = catalog::owns(view);
  manual::Surveying survey(view, declaration);
  const stats::Statistics built = stats::builtTargets(view, *survey.inputs().layout, GetActiveSnapshot());
  std::set<std::string> targets;
  for (const auto& entry : built) targets.insert(entry.first);
  const std::set<std::string> stale = survey->staleTargets();
  for (const std::string& target : stale) {
    if (sees_unbuilt && survey->dependencies().contains(target)) targets.insert(target);
  }
  for (const std::string& target : targets) {
    result.add(
        {catalog::jsonbDatum(target),
         timeOrNull(built.contains(target) ? std::optional(built.at(target).refreshed_at) : std::nullopt),
         timeOrNull(survey->changedAt(target)), BoolGetDatum(stale.contains(target))});
  }
}

void refreshOnRequest(Oid view) {
  catalog::lockOwned(view, "kept.refresh_stale", ExclusiveLock);
  const catalog::Declaration declaration = catalog::requireDeclaration(view);
  requireManual(view, declaration);
  if (pg::isPopulated(view)) return manual::refreshStale(view, declaration);
  view::checkViewKeepable(view, declaration, false);
  const std::uint64_t rows = view::refresh(view, view::Cause::Refresh);
  pg::notice({.message = "filled materialized view " + pg::quotedRelationName(view) + " with " +
                         catalog::counted(rows, "row")});
}

}  // namespace
}  // namespace kept::api

using namespace kept;

KEPT_FUNCTION(kept_dependencies) {
  api::listDependencies(PG_GETARG_OID(0), pg::ResultSet(fcinfo));
  return 0;
}

// The text holds the values that a registered function lists, which are the owner's to see.
KEPT_FUNCTION(kept_dependencies_plan) {
  const Oid view = PG_GETARG_OID(0);
  catalog::requireOwned(view);
  return catalog::textDatum(manual::Surveying(view, api::lockToRead(view))->dependencyQuery());
}

KEPT_FUNCTION(kept_stale_partitions) {
  api::listStaleness(PG_GETARG_OID(0), pg::ResultSet(fcinfo));
  return 0;
}

KEPT_FUNCTION(kept_refresh_stale) {
  if (PG_ARGISNULL(0))
    pg::raise({ERRCODE_NULL_VALUE_NOT_ALLOWED, "kept.refresh_stale needs a materialized view"});
  api::refreshOnRequest(PG_GETARG_OID(0));
  PG_RETURN_VOID();
}

// kept.dependencies, kept.dependencies_plan, kept.stale_partitions and kept.refresh_stale.
#include "api/partitions.hpp"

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

bool isOwner(Oid view) { return pg::call(pg::ownsRelation, view, GetUserId()); }

catalog::Declaration lockToRead(Oid view) {
  catalog::requireVisible(view);
  pg::call(LockRelationOid, view, AccessShareLock);
  catalog::requireVisible(view);
  catalog::Declaration declaration = catalog::requireDeclaration(view);
  if (declaration.security_invoker) planner::requireSourceRights(view);
  if (!maySeeValues(view))
    pg::call(aclcheck_error, ACLCHECK_NO_PRIV, OBJECT_MATVIEW, pg::copyText(pg::relationName(view)));
  return declaration;
}

void requireManual(Oid view, const catalog::Declaration& declaration) {
  if (declaration.maintain == catalog::Maintain::Manual) return;
  pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
             "materialized view " + pg::quotedRelationName(view) + " is not refreshed by hand",
             "Only a view with kept.maintain = 'manual' has stale targets.", "kept.views shows its lag."});
}

// A target that has no rows is made of the sources' values, so only the view's owner is shown it.
void listDependencies(Oid view, const pg::ResultSet& result) {
  const catalog::Declaration declaration = lockToRead(view);
  const bool sees_unbuilt = isOwner(view);
  manual::Surveying survey(view, declaration);
  const stats::Statistics built = stats::builtTargets(view, *survey.inputs().layout, GetActiveSnapshot());
  for (const auto& entry : survey->dependencies()) {
    if (!sees_unbuilt && !built.contains(entry.first)) continue;
    const Datum name = targetDatum(entry.first);
    for (const Oid source : survey->relationsFor(entry.first)) result.add({name, ObjectIdGetDatum(source)});
  }
}

std::optional<Datum> timeOrNull(std::optional<Timestamp> time) {
  return time ? std::optional(TimestampTzGetDatum(*time)) : std::nullopt;
}

void listStaleness(Oid view, const pg::ResultSet& result) {
  const catalog::Declaration declaration = lockToRead(view);
  requireManual(view, declaration);
  const bool sees_unbuilt = isOwner(view);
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
        {targetDatum(target),
         timeOrNull(built.contains(target) ? std::optional(built.at(target).refreshed_at) : std::nullopt),
         timeOrNull(survey->changedAt(target)), BoolGetDatum(stale.contains(target))});
  }
}

void refreshOnRequest(Oid view) {
  pg::call(PreventCommandIfReadOnly, "kept.refresh_stale");
  catalog::requireOwned(view);
  pg::call(LockRelationOid, view, ExclusiveLock);
  catalog::requireOwned(view);
  const catalog::Declaration declaration = catalog::requireDeclaration(view);
  requireManual(view, declaration);
  if (pg::isPopulated(view)) return manual::refreshStale(view, declaration);
  view::checkViewKeepable(view, declaration, false);
  const std::uint64_t rows = view::refresh(view, view::Cause::Refresh);
  pg::notice({.message = "filled materialized view " + pg::quotedRelationName(view) + " with " +
                         std::to_string(rows) + (rows == 1 ? " row" : " rows")});
}

}  // namespace

bool maySeeValues(Oid view) {
  return (isOwner(view) || pg::call(pg_class_aclcheck, view, GetUserId(), ACL_SELECT) == ACLCHECK_OK) &&
         planner::hasSourceRights(view);
}

Datum targetDatum(const std::string& name) {
  return pg::guard([&] { return DirectFunctionCall1(jsonb_in, CStringGetDatum(name.c_str())); });
}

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

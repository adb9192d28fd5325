#include "engine/checks/refusals.hpp"

#include "catalog/families.hpp"
#include "engine/checks/call_inspection.hpp"
#include "engine/checks/size_limits.hpp"
#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "query/calls.hpp"
#include "query/expand.hpp"
#include "query/time/time_flow.hpp"
#include "store/state/state_relation.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {
namespace {

constexpr const char* kNoFeed = "No change feed describes it.";

std::size_t widthOf(const FromExpr* joins) {
  std::size_t inputs = 0;
  pg::walk(joins, [&](Node* node, int /*depth*/) {
    inputs += IsA(node, RangeTblRef) ? 1 : 0;
    return !IsA(node, Query);
  });
  return inputs;
}

void checkFeed(Oid relation, const std::string& view_name) {
  if (const char* kind = kindWithNoFeed(relation))
    refuse(view_name, kind + pg::quotedRelationName(relation), kNoFeed);
}

void checkLevel(Query* query, int& relations, const std::string& view_name) {
  if (query->rowMarks != NIL) refuse(view_name, "FOR UPDATE or FOR SHARE", "Maintenance locks no rows.");
  checkJoinWidth(widthOf(query->jointree), view_name);
  for (auto* entry : pg::each<RangeTblEntry>(query->rtable)) {
    if (!query::isSource(entry)) continue;
    countRelation(relations, view_name);
    if (entry->tablesample != nullptr) refuse(view_name, "TABLESAMPLE", kNoFeed);
    if (pg::call(check_enable_rls, entry->relid, pg::call(pg::roleReading, query, entry), true) ==
        RLS_ENABLED) {
      refuse(view_name, "row-level security on table " + pg::quotedRelationName(entry->relid),
             "The table's policies apply to the view's owner, and the feed carries every row.");
    }
    checkFeed(entry->relid, view_name);
    if (!entry->inh) continue;
    for (const Oid child : catalog::familyOf(entry->relid, AccessShareLock)) checkFeed(child, view_name);
  }
}

}  // namespace

pg::Report refusalOf(const std::string& view_name, const std::string& construct, const std::string& why) {
  return {ERRCODE_FEATURE_NOT_SUPPORTED,
          "materialized view \"" + view_name + "\" cannot be kept current with " + construct, why,
          "Set kept.maintain = 'manual' to refresh the view yourself."};
}

void refuse(const std::string& view_name, const std::string& construct, const std::string& why) {
  pg::raise(refusalOf(view_name, construct, why));
}

const char* kindWithNoFeed(Oid relation) {
  const pg::CachedRow row(RELOID, relation);
  const auto* form = row.form<FormData_pg_class>();
  if (pg::isBuiltIn(relation) || store::isInternalRelation(relation)) return "system table ";
  if (form->relkind == RELKIND_SEQUENCE) return "sequence ";
  if (form->relkind == RELKIND_FOREIGN_TABLE) return "foreign table ";
  if (form->relpersistence != RELPERSISTENCE_PERMANENT)
    return form->relpersistence == RELPERSISTENCE_TEMP ? "temporary table " : "unlogged table ";
  const bool heap = !RELKIND_HAS_STORAGE(form->relkind) ||
                    pg::OpenRelation(relation, AccessShareLock)->rd_tableam == GetHeapamTableAmRoutine();
  return heap ? nullptr : "the access method of table ";
}

FunctionUse refuseUnkeepable(const Query* expanded, const std::string& view_name) {
  CallInspection calls(view_name);
  int relations = 0;
  pg::walk(expanded, [&](Node* node, int depth) {
    if (depth > kDeepestNesting)
      refuseAsTooLarge(view_name, "Queries may be nested " + std::to_string(kDeepestNesting) + " deep.");
    if (IsA(node, Query)) checkLevel(pg::as<Query>(node), relations, view_name);
    if (IsA(node, Var) && pg::as<Var>(node)->varattno < 0) {
      const std::string name = NameStr(SystemAttributeDefinition(pg::as<Var>(node)->varattno)->attname);
      refuse(view_name, "system column " + name, kNoFeed);
    }
    calls.expression(node);
    return true;
  });
  FunctionUse use = calls.finish();
  if (query::outputsTheTime(expanded)) {
    refuse(
        view_name, "the current time as an output",
        "No write announces that such a value has changed. A comparison with now() or current_date is fine.");
  }
  return use;
}

void checkRights(const Query* expanded) {
  for (Node* node : pg::nodesIn(expanded)) {
    if (IsA(node, Query)) pg::call(pg::checkQueryPermissions, pg::as<Query>(node));
    query::requireRightToCall(node);
  }
}

}  // namespace kept::engine

#include "maintain/program/refusals.hpp"

#include <array>
#include <set>
#include <string_view>

#include "catalog/families.hpp"
#include "catalog/ledger.hpp"
#include "maintain/lifecycle.hpp"
#include "maintain/program/size_limits.hpp"
#include "pg/builtins.hpp"
#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/replication.hpp"
#include "query/calls.hpp"
#include "query/clock.hpp"
#include "query/expand.hpp"
#include "query/time_flow.hpp"
#include "query/time_words.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/heap.h"
#include "catalog/pg_language.h"
#include "parser/parser.h"
#include "utils/regproc.h"
#include "utils/rls.h"
}

namespace kept::maintain {
namespace {

constexpr const char* kNoFeed = "No change feed describes it.";

// Of the STABLE built-in functions, those that read the catalog, a table or the session.
bool readsOutsideItsArguments(std::string_view name) {
  constexpr std::array kPrefixes{"pg_", "has_",        "txid_",       "current_", "to_reg",
                                 "reg", "inet_client", "inet_server", "acl"};
  constexpr std::array kNames{"version",       "format_type",         "session_user",
                              "system_user",   "row_security_active", "mxid_age",
                              "oidvectortypes"};
  if (name == "pg_typeof" || name == "pg_column_size" || name.starts_with("pg_input_") ||
      name == "current_user")
    return false;
  return std::ranges::any_of(kPrefixes, [&](const char* prefix) { return name.starts_with(prefix); }) ||
         std::ranges::count(kNames, name) > 0 || name.ends_with("_description") ||
         name.find("_to_xml") != std::string_view::npos;
}

bool namesRelation(Node* node, void* found) {
  if (node == nullptr) return false;
  if (IsA(node, RangeVar))
    return OidIsValid(*static_cast<Oid*>(found) = RangeVarGetRelid(pg::as<RangeVar>(node), NoLock, true));
  return raw_expression_tree_walker(node, KEPT_WALKER(namesRelation), found);
}

// A table that the text of a SQL function names. Maintenance would find no other, given its search_path.
Oid relationIn(const char* body) {
  Oid found = InvalidOid;
  for (auto* statement : pg::each<RawStmt>(pg::call(raw_parser, body, RAW_PARSE_DEFAULT))) {
    if (IsA(statement->stmt, SelectStmt) && pg::call(namesRelation, statement->stmt, &found)) break;
  }
  return found;
}

std::size_t widthOf(const FromExpr* joins) {
  std::size_t inputs = 0;
  pg::walk(joins, [&](Node* node, int /*depth*/) {
    inputs += IsA(node, RangeTblRef) ? 1 : 0;
    return !IsA(node, Query);
  });
  return inputs;
}

class Inspection {
 public:
  explicit Inspection(const std::string& view_name) : view_(view_name) {}

  void query(const Query* query) {
    pg::walk(query, [&](Node* node, int depth) {
      if (depth > kDeepestNesting)
        refuseAsTooLarge(view_, "Queries may be nested " + std::to_string(kDeepestNesting) + " deep.");
      if (IsA(node, Query)) level(pg::as<Query>(node));
      expression(node);
      return true;
    });
  }

 private:
  void level(Query* query) {
    if (query->rowMarks != NIL) refuse(view_, "FOR UPDATE or FOR SHARE", "Maintenance locks no rows.");
    checkJoinWidth(widthOf(query->jointree), view_);
    for (auto* entry : pg::each<RangeTblEntry>(query->rtable)) {
      if (!query::isSource(entry)) continue;
      countRelation(relations_, view_);
      if (entry->tablesample != nullptr) refuse(view_, "TABLESAMPLE", kNoFeed);
      if (pg::call(check_enable_rls, entry->relid, pg::call(pg::roleReading, query, entry), true) ==
          RLS_ENABLED) {
        refuse(view_, "row-level security on table " + pg::quotedRelationName(entry->relid),
               "The table's policies apply to the view's owner, and the feed carries every row.");
      }
      relation(entry->relid);
      if (!entry->inh) continue;
      for (const Oid child : catalog::familyOf(entry->relid, AccessShareLock)) relation(child);
    }
  }

  void relation(Oid oid) {
    if (const char* kind = kindWithNoFeed(oid)) refuse(view_, kind + pg::quotedRelationName(oid), kNoFeed);
  }

  void expression(Node* node) {
    if (IsA(node, Var) && pg::as<Var>(node)->varattno < 0) {
      refuse(view_,
             "system column " +
                 std::string(NameStr(SystemAttributeDefinition(pg::as<Var>(node)->varattno)->attname)),
             kNoFeed);
    }
    if (query::isClockCall(node)) return;
    if (query::castsTimeWord(node)) {
      refuse(
          view_, "a cast of text that names the current time",
          "The text holds 'now', 'today', 'tomorrow' or 'yesterday'. Write it with now() or current_date.");
    }
    if (const auto* value = pg::as<SQLValueFunction>(node);
        IsA(node, SQLValueFunction) && value->op >= SVFOP_SESSION_USER) {
      refuse(view_,
             value->op == SVFOP_SESSION_USER      ? "session_user"
             : value->op == SVFOP_CURRENT_CATALOG ? "current_catalog"
                                                  : "current_schema",
             kNoFeed);
    }
    for (const Oid called : query::functionsOf(node)) {
      if (functions_.insert(called).second) function(called);
    }
  }

  void function(Oid oid) {
    const pg::CachedRow row(PROCOID, oid);
    const auto* form = row.form<FormData_pg_proc>();
    const std::string name = "function " + std::string(pg::call(format_procedure, oid));
    if (form->provolatile == PROVOLATILE_VOLATILE)
      refuse(view_, "volatile " + name, "Its result can change while its arguments stay the same.");
    if (pg::isBuiltIn(oid)) {
      const bool outside = oid == F_AGE_XID || readsOutsideItsArguments(NameStr(form->proname));
      if (form->provolatile == PROVOLATILE_STABLE && outside)
        refuse(view_, name, "It reads the catalog or the session, which no change feed describes.");
      return;
    }
    if (const Node* body = query::parsedBodyOf(oid)) return parsedBody(name, body);
    if (form->provolatile != PROVOLATILE_IMMUTABLE)
      refuse(view_, name, "It is not IMMUTABLE, so it might read tables.");
    if (form->prolang != SQLlanguageId) return;
    if (const Oid read = relationIn(catalog::textOf(row.attribute(Anum_pg_proc_prosrc)).c_str()))
      refuse(view_, name, "It reads " + pg::quotedRelationName(read) + ".");
  }

  void parsedBody(const std::string& name, const Node* body) {
    pg::walk(body, [&](Node* node, int /*depth*/) {
      if (const auto* entry = pg::as<RangeTblEntry>(node);
          IsA(node, RangeTblEntry) && entry->rtekind == RTE_RELATION) {
        refuse(view_, name, "It reads " + pg::quotedRelationName(entry->relid) + ".");
      }
      if (query::isClockCall(node)) refuse(view_, name, "It reads the current time.");
      expression(node);
      return true;
    });
  }

  const std::string& view_;
  std::set<Oid> functions_;
  int relations_ = 0;
};

}  // namespace

void refuse(const std::string& view_name, const std::string& construct, const std::string& why) {
  pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED,
             "materialized view \"" + view_name + "\" cannot be kept current with " + construct, why,
             "Set kept.maintain = 'manual' to refresh the view yourself."});
}

const char* kindWithNoFeed(Oid relation) {
  const pg::CachedRow row(RELOID, relation);
  const auto* form = row.form<FormData_pg_class>();
  if (pg::isBuiltIn(relation) || isInternalRelation(relation)) return "system table ";
  if (form->relkind == RELKIND_SEQUENCE) return "sequence ";
  if (form->relkind == RELKIND_FOREIGN_TABLE) return "foreign table ";
  if (form->relpersistence != RELPERSISTENCE_PERMANENT)
    return form->relpersistence == RELPERSISTENCE_TEMP ? "temporary table " : "unlogged table ";
  const bool heap = !RELKIND_HAS_STORAGE(form->relkind) ||
                    pg::OpenRelation(relation, AccessShareLock)->rd_tableam == GetHeapamTableAmRoutine();
  return heap ? nullptr : "the access method of table ";
}

void refuseUnkeepable(const Query* expanded, const std::string& view_name) {
  Inspection(view_name).query(expanded);
  if (query::outputsTheTime(expanded)) {
    refuse(
        view_name, "the current time as an output",
        "No write announces that such a value has changed. A comparison with now() or current_date is fine.");
  }
}

void checkRights(const Query* expanded) {
  pg::walk(expanded, [](Node* node, int /*depth*/) {
    if (IsA(node, Query)) pg::call(pg::checkQueryPermissions, pg::as<Query>(node));
    query::requireRightToCall(node);
    return true;
  });
}

}  // namespace kept::maintain

#include "planner/reader_rights.hpp"

#include <set>

#include "catalog/declaration/declaration.hpp"
#include "engine/checks/text_body.hpp"
#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/scoped.hpp"
#include "pg/values/builtins.hpp"
#include "query/calls.hpp"
#include "query/expand.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "rewrite/rewriteDefine.h"
#include "utils/regproc.h"
#include "utils/rls.h"
}

namespace kept::planner {
namespace {

// A function of a view's query may read that view.
std::set<Oid> views_in_check;

class RightsCheck {
 public:
  explicit RightsCheck(Oid view) : view_(view) { views_in_check.insert(view); }
  ~RightsCheck() { views_in_check.erase(view_); }
  RightsCheck(const RightsCheck&) = delete;
  RightsCheck& operator=(const RightsCheck&) = delete;

  void check(const Query* expanded) {
    pg::walk(expanded, [&](Node* node, int /*depth*/) {
      if (IsA(node, Query)) level(pg::as<Query>(node));
      query::requireRightToCall(node);
      for (const Oid called : query::functionsOf(node)) {
        if (!pg::isBuiltIn(called) && functions_.insert(called).second) function(called);
      }
      return true;
    });
  }

 private:
  void level(Query* query) {
    // This passes through the read hook, which checks the kept views among the sources in turn.
    pg::call(pg::checkQueryPermissions, query);
    // The stored rows are all of the query's, so none can be withheld from one reader.
    for (auto* entry : pg::each<RangeTblEntry>(query->rtable)) {
      if (entry->rtekind != RTE_RELATION) continue;
      const Oid role = pg::call(pg::roleReading, query, entry);
      if (pg::call(check_enable_rls, entry->relid, role, true) != RLS_ENABLED) continue;
      deny("row-level security on its source " + pg::quotedRelationName(entry->relid) +
               " applies to this read.",
           "Read the source itself, or read the view as a role that the policies do not apply to.");
    }
  }

  void function(Oid oid) {
    const pg::CachedRow row(PROCOID, oid);
    const auto* form = row.form<FormData_pg_proc>();
    if (form->prosecdef) return;
    pg::walk(query::parsedBodyOf(oid), [&](Node* node, int /*depth*/) {
      if (!IsA(node, Query)) return true;
      const auto* statement = pg::as<Query>(node);
      check(statement->commandType == CMD_SELECT ? query::expandViews(statement) : statement);
      return false;
    });
    if (!query::hasTextBody(oid) || pg::call(has_privs_of_role, GetUserId(), pg::relationOwner(view_)))
      return;
    if (form->provolatile == PROVOLATILE_IMMUTABLE) return textBody(oid);
    denyUnknown(oid);
  }

  // An IMMUTABLE function can read tables all the same. Its names are those that the view's owner sees.
  void textBody(Oid oid) {
    pg::checkStackDepth();
    const pg::Settings own = engine::settingsOf(oid);
    const auto own_path = std::ranges::find(own, "search_path", &pg::Settings::value_type::first);
    const pg::Scoped path(search_path_, own_path != own.end() ? own_path->second : search_path_);
    engine::TextBody body = [&] {
      const pg::AsRole owner(pg::relationOwner(view_));
      const pg::WithSettings with_path(pg::Settings{{"search_path", search_path_}});
      return engine::textBodyOf(oid);
    }();
    if (body.runs_computed_sql) denyUnknown(oid);
    for (const Query* analyzed : body.analyzed) {
      pg::walk(analyzed, [&](Node* node, int /*depth*/) {
        body.calls.push_back({query::functionsOf(node), "", false});
        if (!IsA(node, Query)) return true;
        for (const auto* entry : pg::each<RangeTblEntry>(pg::as<Query>(node)->rtable)) {
          if (entry->rtekind == RTE_RELATION) body.relations.push_back(entry->relid);
        }
        return true;
      });
    }
    for (const Oid table : body.relations) {
      if (pg::call(pg_class_aclcheck, table, GetUserId(), ACL_SELECT) != ACLCHECK_OK ||
          pg::call(check_enable_rls, table, InvalidOid, true) == RLS_ENABLED)
        deny("its function " + std::string(pg::call(format_procedure, oid)) + " reads " +
                 pg::quotedRelationName(table) + ".",
             "The reader needs SELECT on all rows of that table.");
    }
    for (const engine::TextBody::Call& call : body.calls) {
      for (const Oid called : call.candidates) {
        if (pg::isBuiltIn(called) || !functions_.insert(called).second ||
            pg::CachedRow(PROCOID, called).form<FormData_pg_proc>()->prosecdef)
          continue;
        query::hasTextBody(called) ? textBody(called) : function(called);
      }
    }
  }

  [[noreturn]] void denyUnknown(Oid oid) const {
    deny("what function " + std::string(pg::call(format_procedure, oid)) + " reads is not known.",
         "Write its body with BEGIN ATOMIC, or declare it IMMUTABLE or SECURITY DEFINER.");
  }

  [[noreturn]] void deny(const std::string& because, const char* hint) const {
    pg::raise({ERRCODE_INSUFFICIENT_PRIVILEGE,
               "permission denied for materialized view " + pg::relationName(view_),
               "The view has kept.security_invoker, and " + because, hint});
  }

  const Oid view_;
  std::set<Oid> functions_;
  std::string search_path_ = "pg_catalog, pg_temp";
};

}  // namespace

void requireSourceRights(Oid view) {
  pg::checkStackDepth();
  if (views_in_check.contains(view)) return;
  // Its own tables are then the reader's concern, and those of a plain view in it that view's.
  Query* stored = query::storedQuery(view);
  pg::call(setRuleCheckAsUser, pg::as<Node>(stored), InvalidOid);
  RightsCheck(view).check(query::expandViews(stored));
}

bool hasSourceRights(Oid view) {
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration || !declaration->security_invoker) return true;
  const auto error = pg::attempt([&] { requireSourceRights(view); });
  return !error;
}

}  // namespace kept::planner

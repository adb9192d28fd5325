#include "planner/reader_rights.hpp"

#include <set>

#include "catalog/declaration.hpp"
#include "pg/builtins.hpp"
#include "pg/handles.hpp"
#include "pg/names.hpp"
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

  // Only a 'manual' view can call a function that reads a table.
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
    if (form->provolatile == PROVOLATILE_IMMUTABLE || !query::hasTextBody(oid) ||
        pg::call(has_privs_of_role, GetUserId(), pg::relationOwner(view_)))
      return;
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
  const auto error = pg::trySubtransaction([&] { requireSourceRights(view); });
  if (error && error->transient()) throw pg::Error(*error);
  return !error;
}

}  // namespace kept::planner

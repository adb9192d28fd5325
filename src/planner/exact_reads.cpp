// The view gives way to a call of kept.exact_rows, which runs the view's query. To put the query itself in
// the statement would be wrong: its functions would run as the reader, and under the reader's time zone.
#include "planner/exact_reads.hpp"

#include "catalog/columns.hpp"
#include "catalog/declaration/declaration.hpp"
#include "catalog/extension_version.hpp"
#include "engine/checks/call_inspection.hpp"
#include "pg/names.hpp"
#include "pg/values/result_set.hpp"
#include "planner/rewrites.hpp"
#include "query/expand.hpp"
#include "query/functions/write_out.hpp"
#include "query/make.hpp"
#include "query/run.hpp"
#include "store/table.hpp"
#include "view/failures.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_language.h"
#include "tcop/tcopprot.h"
#include "utils/plancache.h"
}

namespace kept::planner {

bool exact_reads = false;

namespace {

needs_fmgr_hook_type next_call_hook = nullptr;

// The planner would bring in the views of such a function's body after readQueriesInstead, if it inlined it.
bool mustStayCall(Oid function) {
  if (next_call_hook != nullptr && next_call_hook(function)) return true;
  if (!exact_reads) return false;
  HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
  if (row == nullptr) return false;
  const auto* form = pg::as<FormData_pg_proc>(GETSTRUCT(row));
  const bool may_be_inlined = form->proretset && form->prolang == SQLlanguageId;
  ReleaseSysCache(row);
  return may_be_inlined;
}

void requireNoStoredRows(const Query* level, const RangeTblEntry* entry, int index) {
  const auto is_system_column = [&](Node* node, int depth) {
    const auto* var = pg::as<Var>(node);
    return IsA(node, Var) && var->varno == index && var->varattno < 0 &&
           std::cmp_equal(var->varlevelsup, depth);
  };
  if (entry->tablesample == nullptr && !pg::contains(level, is_system_column)) return;
  pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED,
             "an exact read of materialized view " + pg::quotedRelationName(entry->relid) +
                 " cannot use TABLESAMPLE or a system column",
             "Its rows are computed, not stored.", "Turn off kept.exact_reads for this statement."});
}

RangeTblEntry* callInPlaceOf(const RangeTblEntry* stored) {
  const Oid row_type = pg::call(get_rel_type_id, stored->relid);
  const ColumnTypes columns = catalog::columnsOf(stored->relid);
  Node* call = query::makeCall(pg::extensionFunction("exact_rows"), row_type,
                               pg::listOf(pg::call(makeNullConst, INTERNALOID, -1, InvalidOid),
                                          pg::call(makeNullConst, row_type, -1, InvalidOid)));
  auto* entry = KEPT_NODE(RangeTblEntry);
  entry->rtekind = RTE_FUNCTION;
  entry->functions = query::makeFunctionList(call, static_cast<int>(columns.size()));
  entry->eref = pg::call(makeAlias, stored->eref->aliasname,
                         catalog::nameList(catalog::mapped(columns, &ColumnType::name)));
  entry->inFromCl = true;
  return entry;
}

void runQuery(Oid view, const catalog::Declaration& declaration, FunctionRef<void(delta::Row)> receive) {
  const pg::AsRole owner(pg::relationOwner(view), declaration.settings);
  const pg::WithSettings also_upstream(pg::Settings{{"kept.exact_reads", "on"}});
  const pg::OpenRelation relation(view, AccessShareLock);
  PlannedStmt* planned =
      pg::call(pg_plan_query, query::expandViews(query::storedQuery(view)), "", 0, nullptr);
  query::run(planned, {}, [&](delta::Row row, int /*columns*/) {
    store::requireNotNull(relation.get(), row);
    receive(row);
  });
}

// Raises for the functions and policies that no view which follows changes may have.
void refuseSessionDependence(Oid view) {
  const query::WrittenOut written = query::writeOut(query::storedQuery(view));
  if (written.failure) pg::raise(*written.failure);
  const std::string name = pg::relationName(view);
  engine::CallInspection calls(name, true);  // the time is the same for every session
  for (Node* node : pg::nodesIn(written.query)) {
    calls.inspect(node);
    if (!IsA(node, Query)) continue;
    for (auto* entry : pg::each<RangeTblEntry>(pg::as<Query>(node)->rtable)) {
      if (query::isSource(entry) &&
          pg::call(check_enable_rls, entry->relid, pg::call(pg::roleReading, pg::as<Query>(node), entry),
                   true) == RLS_ENABLED)
        engine::refuse(name, "row-level security", "");
    }
  }
}

// By a setting that a policy or a function reads, the session could choose rows that no refresh would store.
// What counts is the session's role, not that of a view or a function through which it reads.
void requireSameForEverySession(Oid view, const catalog::Declaration& declaration) {
  const Oid owner = pg::relationOwner(view);
  if (pg::call(has_privs_of_role, GetOuterUserId(), owner)) return;
  const std::string name = pg::quotedRelationName(view);
  try {
    const pg::AsRole as_owner(owner, declaration.settings);
    refuseSessionDependence(view);
  } catch (const pg::Error& error) {
    if (error.code() != ERRCODE_FEATURE_NOT_SUPPORTED) throw;
    pg::raise({ERRCODE_INSUFFICIENT_PRIVILEGE,
               "must be owner of materialized view " + name + " for an exact read",
               "Its query has a function or a row-level policy that may depend on the session, or write.",
               "Turn off kept.exact_reads for this statement."});
  }
}

void giveExactRows(Oid view, FunctionCallInfo call) {
  pg::checkStackDepth();
  const catalog::Declaration declaration = catalog::requireDeclaration(view);
  requireSameForEverySession(view, declaration);
  const pg::ResultSet started(call);
  const auto* result = pg::as<ReturnSetInfo>(call->resultinfo);
  view::hidingDataOf(view, [&] {
    runQuery(view, declaration, [&](delta::Row row) {
      pg::call(tuplestore_putvalues, result->setResult, result->setDesc, pg::as<Datum>(row.values),
               pg::as<bool>(row.nulls));
    });
  });
}

}  // namespace

void installExactReads() { next_call_hook = std::exchange(needs_fmgr_hook, mustStayCall); }

void beforeExactReadsChange(bool value, void* /*extra*/) {
  if (value != exact_reads) ResetPlanCache();
}

// The view's own entry stays, outside FROM, for PostgreSQL to check the reader's rights and lock it.
void readQueriesInstead(Query* statement) {
  for (Query* level : pg::nodesIn<Query>(statement, T_Query)) {
    for (int index = list_length(level->rtable); index > 0; --index) {
      RangeTblEntry* entry = rt_fetch(index, level->rtable);
      // PostgreSQL refuses to lock a materialized view's rows.
      if (!query::isSource(entry) || !isKeptView(entry) || get_parse_rowmark(level, index) != nullptr)
        continue;
      catalog::requireMatchingVersion();
      requireNoStoredRows(level, entry, index);
      lfirst(list_nth_cell(level->rtable, index - 1)) = callInPlaceOf(entry);
      entry->inFromCl = false;
      pg::append(level->rtable, entry);
    }
  }
}

}  // namespace kept::planner

KEPT_FUNCTION(kept_exact_rows) {
  using namespace kept;  // NOLINT(google-build-using-namespace)
  planner::giveExactRows(pg::call(get_typ_typrelid, pg::call(get_fn_expr_argtype, fcinfo->flinfo, 1)),
                         fcinfo);
  return 0;
}

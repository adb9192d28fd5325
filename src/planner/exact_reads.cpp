// The view gives way to a call of kept.exact_rows, which runs the view's query. To put the query itself in
// the statement would be wrong: its functions would run as the reader, and under the reader's time zone.
#include "planner/exact_reads.hpp"

#include "catalog/columns.hpp"
#include "catalog/declaration/declaration.hpp"
#include "catalog/extension_version.hpp"
#include "pg/names.hpp"
#include "pg/values/result_set.hpp"
#include "planner/rewrites.hpp"
#include "query/expand.hpp"
#include "query/make.hpp"
#include "query/run.hpp"
#include "view/errors/trial.hpp"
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
  auto* function = KEPT_NODE(RangeTblFunction);
  function->funcexpr = query::makeCall(pg::extensionFunction("exact_rows"), row_type,
                                       pg::listOf(pg::call(makeNullConst, INTERNALOID, -1, InvalidOid),
                                                  pg::call(makeNullConst, row_type, -1, InvalidOid)));
  pg::as<FuncExpr>(function->funcexpr)->funcretset = true;
  function->funccolcount = static_cast<int>(columns.size());
  auto* entry = KEPT_NODE(RangeTblEntry);
  entry->rtekind = RTE_FUNCTION;
  entry->functions = pg::listOf(function);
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
    view::requireNotNull(relation.get(), row);
    receive(row);
  });
}

void giveExactRows(Oid view, FunctionCallInfo call) {
  pg::checkStackDepth();
  const catalog::Declaration declaration = catalog::requireDeclaration(view);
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

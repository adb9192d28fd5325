// Every statement passes through here, so each hook first looks for a materialized view in the
// statement's own nodes, and does no more if there is none.
#include "planner/hooks.hpp"

#include "catalog/declaration/declaration.hpp"
#include "manual/refresh_stale.hpp"
#include "pg/compat/serializable.hpp"
#include "pg/hooks/reads.hpp"
#include "pg/hooks/utility.hpp"
#include "pg/user_code.hpp"
#include "planner/exact_reads.hpp"
#include "planner/reader_rights.hpp"
#include "planner/rewrites.hpp"
#include "planner/target_scan.hpp"
#include "view/lifecycle.hpp"
#include "view/old_snapshots.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/parallel.h"
#include "catalog/pg_statistic.h"
#include "jit/jit.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
}

namespace kept::planner {
namespace {

planner_hook_type next_planner = nullptr;

get_relation_info_hook_type next_relation_hook = nullptr;
set_rel_pathlist_hook_type next_paths_hook = nullptr;
std::uint64_t scans_of_older_rows = 0;

bool readsMaterializedView(Node* node, void* context) {
  if (node == nullptr) return false;
  if (!IsA(node, Query)) return expression_tree_walker(node, KEPT_WALKER(readsMaterializedView), context);
  check_stack_depth();
  auto* query = pg::as<Query>(node);
  for (const auto* entry : pg::each<RangeTblEntry>(query->rtable)) {
    if (entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_MATVIEW) return true;
    if (readsMaterializedView(pg::as<Node>(entry->subquery), context)) return true;
  }
  if (!query->hasSubLinks) return readsMaterializedView(pg::as<Node>(query->cteList), context);
  return query_tree_walker(query, KEPT_WALKER(readsMaterializedView), context, QTW_IGNORE_RT_SUBQUERIES);
}

void rewrite(Query* statement) {
  if (exact_reads) readQueriesInstead(statement);
  std::vector<Query*> levels;
  std::vector<Query*> ordered{statement};  // those whose rows' order the reader can see
  for (Node* node : pg::nodesIn(statement)) {
    if (const auto* link = pg::as<SubLink>(node); IsA(node, SubLink) && link->subLinkType == ARRAY_SUBLINK) {
      ordered.push_back(pg::as<Query>(link->subselect));
    }
    if (auto* query = pg::as<Query>(node); IsA(node, Query) && query->commandType == CMD_SELECT) {
      levels.push_back(query);
      if (query->limitCount != nullptr || query->limitOffset != nullptr) ordered.push_back(query);
    }
  }
  for (Query* query : ordered) followViewOrder(query);
  for (Query* query : levels) {
    dropNeedlessGrouping(query);
    foldNullTests(query);
  }
}

PlannedStmt* plan(Query* query, const char* text, int options, ParamListInfo parameters) {
  if (readsMaterializedView(pg::as<Node>(query), nullptr)) pg::entry([&] { rewrite(query); });
  const std::uint64_t before = scans_of_older_rows;
  PlannedStmt* planned =
      (next_planner != nullptr ? next_planner : standard_planner)(query, text, options, parameters);
  // Compiled code takes a NOT NULL column to be there.
  if (scans_of_older_rows != before) planned->jitFlags &= ~PGJIT_DEFORM;
  return planned;
}

void beforePlanning(Oid view, RelOptInfo* relation) {
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration) return;
  // Estimates pass the view's common values to the reader's own operators.
  if (declaration->security_invoker && !IsParallelWorker()) requireSourceRights(view);
  if (declaration->not_null.empty() || !hasNewerNotNull(view)) return;
  pg::forgetNotNull(relation);
  ++scans_of_older_rows;
}

// It also sees the relations of the functions that the planner has inlined.
void describeRelation(PlannerInfo* root, Oid oid, bool is_parent, RelOptInfo* relation) {
  if (next_relation_hook != nullptr) next_relation_hook(root, oid, is_parent, relation);
  // A partition is left out before its parent's size is estimated.
  if (!is_parent && relation->reloptkind == RELOPT_OTHER_MEMBER_REL && manual::leavesOut(root, oid))
    mark_dummy_rel(relation);
  RangeTblEntry* entry = root->simple_rte_array[relation->relid];
  if (entry->relkind == RELKIND_MATVIEW) pg::entry([&] { beforePlanning(oid, relation); });
  if (oid == StatisticRelationId)
    pg::entry([&] { hideStatistics(root, entry, static_cast<int>(relation->relid)); });
}

void addPaths(PlannerInfo* root, RelOptInfo* relation, Index index, RangeTblEntry* entry) {
  if (next_paths_hook != nullptr) next_paths_hook(root, relation, index, entry);
  offerTargetScan(root, relation, entry);
  if (entry->rtekind == RTE_RELATION && !entry->inh && manual::leavesOut(root, entry->relid))
    mark_dummy_rel(relation);
}

bool copiesRelationOut(const Node* statement) {
  return IsA(statement, CopyStmt) && !pg::as<CopyStmt>(statement)->is_from &&
         pg::as<CopyStmt>(statement)->relation != nullptr;
}

void copyInViewOrder(pg::Utility& utility) {
  utility.planned = copyThroughQuery(utility.planned);
  utility.proceed();
}

void beforeReading(Oid view, bool for_maintenance) {
  if (IsParallelWorker()) return;  // its leader has checked
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration) return;
  if (declaration->security_invoker) requireSourceRights(view);
  if (exact_reads) return;
  if (for_maintenance) return view::raiseIfFailed(view);
  view::tellReaderIfFailed(view);
  view::refuseReadBeforeFill(view);
}

// An immediate view stands for its sources in the reader's snapshot, so its writers must learn of the read.
void trackRead(Oid view) {
  const auto declaration = catalog::readDeclaration(view);
  if (declaration && declaration->maintain.isKeptByWriters()) pg::trackViewRead(view);
}

}  // namespace

void installHooks() {
  next_planner = std::exchange(planner_hook, plan);
  pg::onUtility(copiesRelationOut, copyInViewOrder);
  next_relation_hook = std::exchange(get_relation_info_hook, describeRelation);
  next_paths_hook = std::exchange(set_rel_pathlist_hook, addPaths);
  pg::onRead([](Oid relation, char kind) {
    const bool for_maintenance = InSecurityRestrictedOperation() && pg::isExtensionsWork();
    if (kind == RELKIND_MATVIEW) pg::entry([&] { beforeReading(relation, for_maintenance); });
    if (kind == RELKIND_MATVIEW && !for_maintenance && pg::mustTrackViewAccess())
      pg::entry([&] { trackRead(relation); });
    if (view::hasOverwritten(relation)) pg::entry([&] { view::refuseMixedRead(relation); });
  });
  installTargetScan();
  installExactReads();
}

}  // namespace kept::planner

#include "manual/target_sources.hpp"

#include "pg/scoped.hpp"

#include <utility>

#include "pg/postgres.hpp"

extern "C" {
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
}

namespace kept::manual {
namespace {

// Planning may run other queries. Ours is known by its list of parameters.
struct Restriction {
  ParamListInfo parameters = nullptr;
  const std::set<Oid>* left_out = nullptr;
} restriction;

get_relation_info_hook_type next_info_hook = nullptr;
set_rel_pathlist_hook_type next_paths_hook = nullptr;

void leaveOutUnneeded(const PlannerInfo* root, RelOptInfo* relation, Oid table) {
  if (restriction.left_out != nullptr && root->glob != nullptr &&
      root->glob->boundParams == restriction.parameters && restriction.left_out->contains(table))
    mark_dummy_rel(relation);
}

// A partition is left out before its parent's size is estimated.
void afterRelationInfo(PlannerInfo* root, Oid table, bool is_parent, RelOptInfo* relation) {
  if (next_info_hook != nullptr) next_info_hook(root, table, is_parent, relation);
  if (!is_parent && relation->reloptkind == RELOPT_OTHER_MEMBER_REL) leaveOutUnneeded(root, relation, table);
}

void afterPaths(PlannerInfo* root, RelOptInfo* relation, Index index, RangeTblEntry* entry) {
  if (next_paths_hook != nullptr) next_paths_hook(root, relation, index, entry);
  if (entry->rtekind == RTE_RELATION && !entry->inh) leaveOutUnneeded(root, relation, entry->relid);
}

}  // namespace

PlannedStmt* planWithout(Query* query, const std::set<Oid>& left_out, bool parallel) {
  const pg::Scoped restricted(restriction, {pg::call(makeParamList, 0), &left_out});
  return pg::call(standard_planner, query, "", parallel ? CURSOR_OPT_PARALLEL_OK : 0, restriction.parameters);
}

void installSourceRestriction() {
  next_info_hook = std::exchange(get_relation_info_hook, afterRelationInfo);
  next_paths_hook = std::exchange(set_rel_pathlist_hook, afterPaths);
}

}  // namespace kept::manual

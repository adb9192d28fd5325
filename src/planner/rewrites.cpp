#include "planner/rewrites.hpp"

#include "catalog/declaration/declaration.hpp"
#include "pg/postgres.hpp"

namespace kept::planner {

OnlySource onlySourceOf(const Query* query) {
  if (query->jointree == nullptr || list_length(query->jointree->fromlist) != 1) return {};
  const auto* item = pg::as<RangeTblRef>(linitial(query->jointree->fromlist));
  if (!IsA(item, RangeTblRef)) return {};
  return {rt_fetch(item->rtindex, query->rtable), item->rtindex};
}

bool isKeptView(const RangeTblEntry* entry) {
  return entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_MATVIEW &&
         catalog::readDeclaration(entry->relid);
}

bool goesRowByRow(const Query* query) {
  return !query->hasAggs && !query->hasTargetSRFs && query->groupClause == NIL &&
         query->groupingSets == NIL && query->havingQual == nullptr && query->distinctClause == NIL;
}

}  // namespace kept::planner

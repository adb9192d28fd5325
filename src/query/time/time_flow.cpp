#include "query/time/time_flow.hpp"

#include <set>

#include "query/time/clock.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

class TimeFlow {
 public:
  using Scopes = std::vector<const Query*>;  // outermost first

  bool reachesOutput(const Query* query, int position, Scopes scopes) {
    if (!visited_.emplace(query, position).second) return false;
    scopes.push_back(query);
    if (query->setOperations != nullptr) {
      return pg::each<RangeTblEntry>(query->rtable).any([&](const RangeTblEntry* entry) {
        return entry->rtekind == RTE_SUBQUERY && reachesOutput(entry->subquery, position, scopes);
      });
    }
    return pg::each<TargetEntry>(query->targetList).any([&](const TargetEntry* target) {
      return !target->resjunk && (position == 0 || target->resno == position) &&
             reaches(target->expr, scopes);
    });
  }

 private:
  bool reaches(const void* expression, const Scopes& scopes) {
    bool found = false;
    pg::walk(expression, [&](Node* node, int /*depth*/) {
      if (found || isCondition(node)) return false;
      if (const auto* choice = pg::as<CaseExpr>(node); IsA(node, CaseExpr)) {  // its operand is only compared
        for (const auto* when : pg::each<CaseWhen>(choice->args))
          found = found || reaches(when->result, scopes);
        found = found || reaches(choice->defresult, scopes);
        return false;
      }
      if (IsA(node, Query)) found = reachesOutput(pg::as<Query>(node), 0, scopes);
      if (IsA(node, Var)) found = reachesColumn(pg::as<Var>(node), scopes);
      found = found || isClockCall(node);
      return !IsA(node, Query);
    });
    return found;
  }

  bool reachesColumn(const Var* var, Scopes scopes) {
    scopes.resize(scopes.size() - var->varlevelsup);
    const RangeTblEntry* entry = rt_fetch(var->varno, scopes.back()->rtable);
    if (entry->rtekind == RTE_SUBQUERY) return reachesOutput(entry->subquery, var->varattno, scopes);
    if (entry->rtekind == RTE_JOIN && var->varattno > 0)
      return reaches(list_nth(entry->joinaliasvars, var->varattno - 1), scopes);
    if (entry->rtekind != RTE_CTE)
      return reaches(entry->functions, scopes) || reaches(entry->values_lists, scopes) ||
             reaches(entry->joinaliasvars, scopes);
    scopes.resize(scopes.size() - entry->ctelevelsup);
    for (auto* cte : pg::each<CommonTableExpr>(scopes.back()->cteList)) {
      if (std::strcmp(cte->ctename, entry->ctename) == 0)
        return reachesOutput(pg::as<Query>(cte->ctequery), var->varattno, scopes);
    }
    return false;
  }

  std::set<std::pair<const Query*, int>> visited_;
};

}  // namespace

bool outputsTheTime(const Query* expanded) {
  Query* plain = pg::copy(expanded);
  pg::walk(plain, [](Node* node, int /*depth*/) {
    if (IsA(node, Query)) pg::call(pg::expandGroupReferences, pg::as<Query>(node));
    return true;
  });
  return TimeFlow().reachesOutput(plain, 0, {});
}

}  // namespace kept::query

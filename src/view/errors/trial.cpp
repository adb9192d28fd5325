#include "view/errors/trial.hpp"

#include "catalog/columns.hpp"
#include "query/expand.hpp"
#include "query/make.hpp"
#include "query/run.hpp"
#include "store/table.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_aggregate.h"
#include "parser/parse_collate.h"
#include "parser/parse_oper.h"
}

namespace kept::view {
namespace {

// Each with its number in its level's range table.
std::vector<std::pair<RangeTblEntry*, int>> scansIn(const Query* expanded) {
  std::vector<std::pair<RangeTblEntry*, int>> scans;
  for (const Query* level : pg::nodesIn<Query>(expanded, T_Query)) {
    int index = 0;
    for (auto* entry : pg::each<RangeTblEntry>(level->rtable)) {
      ++index;
      if (query::isSource(entry)) scans.emplace_back(entry, index);
    }
  }
  return scans;
}

Node* conditionOf(const Restriction& restriction, Oid table, int index) {
  ParseState* state = pg::call(make_parsestate, nullptr);
  List* tests = NIL;
  for (const Restriction::Test& test : restriction.tests) {
    const AttrNumber number = pg::call(get_attnum, table, test.column.c_str());
    ColumnType type;
    pg::call(get_atttypetypmodcoll, table, number, &type.type, &type.modifier, &type.collation);
    const Var* column = pg::call(makeVar, index, number, type.type, type.modifier, type.collation, 0);
    const Const* value = pg::call(makeConst, UNKNOWNOID, -1, InvalidOid, -2,
                                  CStringGetDatum(pg::copyText(test.value)), false, false);
    List* comparison = catalog::nameList({test.comparison});
    pg::append(tests, test.any ? pg::call(make_scalar_array_op, state, comparison, true, pg::as<Node>(column),
                                          pg::as<Node>(value), -1)
                               : pg::call(make_op, state, comparison, pg::as<Node>(column),
                                          pg::as<Node>(value), nullptr, -1));
  }
  Node* condition = query::makeAnd(tests);
  pg::call(assign_expr_collations, state, condition);
  return restriction.negated ? pg::as<Node>(pg::call(make_notclause, pg::as<Expr>(condition))) : condition;
}

bool choosesAmongRows(const Query* level) {
  const auto subtracts = [](Node* node, int /*depth*/) {
    return IsA(node, SetOperationStmt) && pg::as<SetOperationStmt>(node)->op != SETOP_UNION;
  };
  return level->hasWindowFuncs || level->hasDistinctOn || level->limitCount != nullptr ||
         level->limitOffset != nullptr || pg::contains(level->setOperations, subtracts);
}

// Has each level whose rows depend on more than one of its input's give none. An aggregate still reads its
// input. Answers whether there was such a level.
bool silenceGroups(Query* expanded) {
  bool any = false;
  for (Query* level : pg::nodesIn<Query>(expanded, T_Query)) {
    if (!level->hasAggs && !choosesAmongRows(level)) continue;
    any = true;
    Node* zero = query::makeCast(query::makeIntegerConstant(0), INT8OID);
    if (level->hasAggs) {
      level->havingQual = query::makeTest("<", query::makeAggregate(F_COUNT_, INT8OID, nullptr), zero);
    } else {
      level->limitCount = zero;
    }
  }
  return any;
}

// The level below those that only compute from each row of a subquery, as the casts to a schema do.
Query* mainLevelOf(Query* level) {
  while (!level->hasAggs && level->cteList == NIL && level->jointree->quals == nullptr &&
         list_length(level->jointree->fromlist) == 1 &&
         IsA(linitial(level->jointree->fromlist), RangeTblRef)) {
    const RangeTblEntry* from =
        rt_fetch(pg::as<RangeTblRef>(linitial(level->jointree->fromlist))->rtindex, level->rtable);
    if (from->rtekind != RTE_SUBQUERY) break;
    level = from->subquery;
  }
  return level;
}

}  // namespace

Trial::Trial(Oid view) : view_(view), expanded_(query::expandViews(query::storedQuery(view))) {
  for (const auto& [entry, index] : scansIn(expanded_)) scans_.push_back(entry->relid);
}

std::optional<pg::Report> Trial::errorOn(const Restrictions& restrictions) const {
  return run(restrictions, false);
}

std::optional<pg::Report> Trial::lastingErrorOn(const Restrictions& restrictions) const {
  return run(restrictions, true);
}

// As a policy's condition, a restriction is tested before any of the query's own, and below its outer joins.
Query* Trial::restrictedTo(const Restrictions& restrictions) const {
  Query* restricted = pg::copy(expanded_);
  const auto scans = scansIn(restricted);
  for (const Restriction& restriction : restrictions) {
    const auto [entry, index] = scans.at(restriction.scan);
    entry->securityQuals =
        pg::call(lcons, conditionOf(restriction, entry->relid, index), entry->securityQuals);
  }
  return restricted;
}

// A subquery's outputs may be computed before the conditions around it. Then the row that failed need not be
// one that meets them, unless each scan has only one.
bool Trial::reachOutputs(const Restrictions& restrictions) const {
  Query* restricted = restrictedTo(restrictions);
  Query* main = mainLevelOf(restricted);
  for (const Query* level : pg::nodesIn<Query>(restricted, T_Query)) {
    if (level->hasSubLinks || level->hasTargetSRFs || level->setOperations != nullptr ||
        level->havingQual != nullptr || choosesAmongRows(level) || (level != main && level->hasAggs))
      return false;
  }
  if (pg::nodesIn<Query>(main, T_Query).size() > 1 && restrictions.size() < scans_.size()) return false;
  main->targetList = main->sortClause = main->distinctClause = main->groupingSets = NIL;
  main->hasAggs = false;
  pg::call(pg::dropGroupingStep, main);
  main->limitCount = query::makeCast(query::makeIntegerConstant(2), INT8OID);
  int rows = 0;
  const auto error = pg::attemptAside([&] {
    query::run(query::plan(main, query::Workload::Change), {},
               [&](delta::Row /*row*/, int /*columns*/) { ++rows; });
  });
  return !error && rows == 1;
}
std::optional<pg::Report> Trial::run(const Restrictions& restrictions, bool only_lasting) const {
  const pg::Arena memory("pg_kept trial");
  const pg::InContext in_trial(memory);
  const auto error = pg::attemptAside([&] {
    Query* restricted = restrictedTo(restrictions);
    const bool gives_other_rows = only_lasting && silenceGroups(restricted);
    const pg::OpenRelation view(view_, AccessShareLock);
    query::run(query::plan(restricted, query::Workload::Change), {}, [&](delta::Row row, int /*columns*/) {
      if (!gives_other_rows) store::requireNotNull(view.get(), row);
    });
  });
  return error ? std::optional(error->report()) : std::nullopt;
}

}  // namespace kept::view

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
    pg::append(tests, pg::call(make_op, state, catalog::nameList({test.comparison}), pg::as<Node>(column),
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
std::optional<pg::Report> Trial::run(const Restrictions& restrictions, bool only_lasting) const {
  const pg::Arena memory("pg_kept trial");
  const pg::InContext in_trial(memory);
  const auto error = pg::attemptAside([&] {
    Query* restricted = pg::copy(expanded_);
    const auto scans = scansIn(restricted);
    for (const Restriction& restriction : restrictions) {
      const auto [entry, index] = scans.at(restriction.scan);
      entry->securityQuals =
          pg::call(lcons, conditionOf(restriction, entry->relid, index), entry->securityQuals);
    }
    const bool gives_other_rows = only_lasting && silenceGroups(restricted);
    const pg::OpenRelation view(view_, AccessShareLock);
    query::run(query::plan(restricted, query::Workload::Change), {}, [&](delta::Row row, int /*columns*/) {
      if (!gives_other_rows) requireNotNull(view.get(), row);
    });
  });
  return error ? std::optional(error->report()) : std::nullopt;
}

void requireNotNull(const RelationData* view, delta::Row row) {
  for (int i = 0; i < view->rd_att->natts; ++i) {
    const FormData_pg_attribute* column = TupleDescAttr(view->rd_att, i);
    if (row.nulls[i] && column->attnotnull) store::raiseNull(view->rd_id, NameStr(column->attname));
  }
}

}  // namespace kept::view

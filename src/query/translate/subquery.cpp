// Subqueries in expressions become lateral joins.
#include "query/expand.hpp"
#include "query/keys/subplan_keys.hpp"
#include "query/make.hpp"
#include "query/translate/translator.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

using algebra::makePlan;
using JoinKind = algebra::Join::Kind;

const Query* queryOf(const SubLink* link) { return pg::as<Query>(link->subselect); }

algebra::Expr withSubqueryRow(algebra::Expr test, const algebra::Exprs& row) {
  return {pg::rewrite(test.handle, [&](Node* node, int /*depth*/) -> Node* {
    if (IsA(node, SubLink)) return node;  // its placeholders are its own
    if (!IsA(node, Param) || pg::as<Param>(node)->paramkind != PARAM_SUBLINK) return nullptr;
    return nodeOf(row.at(pg::as<Param>(node)->paramid - 1));
  })};
}

// The operands of a test that is made of comparisons only, and so is unknown only if one is null.
std::vector<algebra::Equality> comparisonsOf(algebra::Expr test, const Expressions& expressions) {
  const bool several = is_andclause(test.handle) || is_orclause(test.handle);
  std::vector<algebra::Equality> comparisons;
  for (auto* part : pg::each<Node>(several ? pg::as<BoolExpr>(test.handle)->args : pg::listOf(test.handle))) {
    const auto comparison = expressions.asComparison({part});
    if (!comparison) return {};
    comparisons.push_back(*comparison);
  }
  return comparisons;
}

// The probes of IN then share the subquery's distinct values, which are stored anyway, and do not each read
// it.
algebra::Expr overDistinctValues(algebra::Expr test, PlanPtr& rows, Expressions& expressions) {
  auto sides = expressions.asEquality(expressions.deniedEquality(test).value_or(test));
  const algebra::ColumnSet read = sides ? expressions.columnsOf(sides->right) : algebra::ColumnSet();
  if (read.empty() || !algebra::within(read, algebra::setOf(rows->columns)) ||
      !algebra::FreeColumns(expressions).of(rows).empty())
    return test;
  const PlanPtr values = algebra::Builder(expressions).project(rows, {sides->right});
  if (SubplanKeys(expressions).within(values, values->columns)) return test;
  rows = algebra::distinct(values, {expressions.groupingKey(values->columns.front())});
  sides->right = expressions.reference(values->columns.front());
  return expressions.withOperands(test, *sides);
}

}  // namespace

// The first probe matches the rows that decide the answer. The others match those for which the
// test is unknown, and are written so that a change of the subquery seldom concerns every outer row.
std::vector<Translator::Probe> Translator::probes(const SubLink* link, Scope& scope, PlanPtr& plan) {
  const Node* written = translateTree(link->testexpr, scope, plan);
  // As in now() > ALL (...), where each row of the subquery has its own time to change the answer.
  const bool is_clocked = movesAtEveryInstant(written);
  const Value outer_test{is_clocked ? written : withStepsAsColumns(written, plan)};
  Rows rows = query(queryOf(link), &scope);
  if (link->subLinkType == EXISTS_SUBLINK) return {{rows.plan, {}}};

  Value test = withSubqueryRow(outer_test, references(rows.outputs));
  if (is_clocked) test = scalars.reference(clockedColumn(nodeOf(test), rows.plan));
  test = overDistinctValues(test, rows.plan, expressions_);
  Probe deciding{rows.plan, {}};
  if (link->subLinkType == ALL_SUBLINK) {
    deciding.conditions = {{pg::call(negate_clause, nodeOf(test))}};
  } else {
    for (const Node* conjunct : conjunctsOf(nodeOf(test))) deciding.conditions.push_back({conjunct});
  }
  const auto comparisons = comparisonsOf(test, expressions_);
  if (comparisons.empty()) return {deciding, {rows.plan, {scalars.isNull(test)}}};

  List* outer_nulls = NIL;
  List* inner_nulls = NIL;
  for (const algebra::Equality& sides : comparisons) {
    pg::append(outer_nulls, scalars.isNull(sides.left).handle);
    pg::append(inner_nulls, scalars.isNull(sides.right).handle);
  }
  const Values unknown = comparisons.size() > 1 ? Values{scalars.isNull(test)} : Values{};
  return {deciding,
          {rows.plan, algebra::concat({{makeOr(outer_nulls)}}, unknown)},
          {rows.plan, algebra::concat({{makeOr(inner_nulls)}}, unknown)}};
}

bool Translator::joinAsCondition(const Node* condition, Scope& scope, PlanPtr& plan) {
  const bool negated = is_notclause(condition);
  const Node* node = negated ? pg::as<Node>(get_notclausearg(condition)) : condition;
  if (!IsA(node, SubLink) || !readsRelations(pg::as<SubLink>(node)->subselect)) return false;
  const auto* link = pg::as<SubLink>(node);
  const SubLinkType type = link->subLinkType;
  if (type != EXISTS_SUBLINK && type != ANY_SUBLINK && type != ALL_SUBLINK) return false;

  const std::vector<Probe> all = probes(link, scope, plan);
  if (negated == (type == ALL_SUBLINK)) {
    plan = algebra::join(JoinKind::Semi, {plan, all.front().plan}, all.front().conditions);
  } else {
    for (const Probe& probe : all) plan = algebra::join(JoinKind::Anti, {plan, probe.plan}, probe.conditions);
  }
  return true;
}

algebra::Expr Translator::mark(const Probe& probe, PlanPtr& plan) {
  const ColumnId column = scalars.newColumn(scalars.boolean(true));
  plan = algebra::join(JoinKind::Mark, {plan, probe.plan}, probe.conditions, column);
  return scalars.reference(column);
}

algebra::Expr Translator::subquery(const SubLink* link, Scope& scope, PlanPtr& plan) {
  switch (link->subLinkType) {
    case EXPR_SUBLINK:
      return singleRow(link, scope, plan).front();
    case ARRAY_SUBLINK:
      return arrayOfRows(link, scope, plan);
    case EXISTS_SUBLINK:
      return mark(probes(link, scope, plan).front(), plan);
    case ROWCOMPARE_SUBLINK: {
      const Value test = expression(link->testexpr, scope, plan);
      return withSubqueryRow(test, singleRow(link, scope, plan));
    }
    default:
      break;
  }
  const std::vector<Probe> all = probes(link, scope, plan);
  const Value decided = mark(all.front(), plan);
  List* unknown = NIL;
  for (std::size_t i = 1; i < all.size(); ++i) pg::append(unknown, mark(all[i], plan).handle);
  const bool any = link->subLinkType == ANY_SUBLINK;
  const Value null{pg::call(makeBoolConst, false, true)};
  return scalars.choose(decided, scalars.boolean(any),
                        scalars.choose({makeOr(unknown)}, null, scalars.boolean(!any)));
}

algebra::Exprs Translator::singleRow(const SubLink* link, Scope& scope, PlanPtr& plan) {
  const Rows rows = query(queryOf(link), &scope);
  const Values values = references(rows.outputs);
  const bool always = algebra::alwaysOneRow(*rows.plan);
  if (always || SubplanKeys(expressions_).within(rows.plan, {})) {
    plan = algebra::join(always ? JoinKind::Inner : JoinKind::Left, {plan, rows.plan}, {});
    return values;
  }

  algebra::Aggregate summary{.calls = {expressions_.countRows()}, .scalar = true};
  for (const Value value : values) summary.calls.push_back(expressions_.anyOf(value));
  const algebra::Columns columns = newColumns(summary.calls);
  plan = algebra::join(JoinKind::Inner, {plan, makePlan(summary, {rows.plan}, columns)}, {});

  // A subquery with two rows raises PostgreSQL's own error, and only where the value is used.
  const Value count = scalars.reference(columns.front());
  Values checked;
  for (std::size_t i = 1; i < columns.size(); ++i) {
    Query* failing = makeSelect();
    const Value two = scalars.compute(algebra::Arithmetic::Least, count, scalars.integer(2));
    const int series = addFunctions(failing, pg::as<List>(shifted(scalars.series(two).handle, 1)), 1, false);
    pg::append(failing->jointree->fromlist, makeEntryReference(series));
    addOutput(failing, scalars.nullLike(columns[i]).handle);
    checked.push_back(scalars.choose(scalars.compute(algebra::Arithmetic::Greater, count, scalars.integer(1)),
                                     {makeSubLink(EXPR_SUBLINK, failing)}, scalars.reference(columns[i])));
  }
  return checked;
}

algebra::Expr Translator::arrayOfRows(const SubLink* link, Scope& scope, PlanPtr& plan) {
  const Rows rows = query(queryOf(link), &scope);
  const Value element = scalars.reference(rows.outputs.front());
  const Oid type = typeOf(link);
  const Oid function = typeOf(element.handle) == type ? F_ARRAY_AGG_ANYARRAY : F_ARRAY_AGG_ANYNONARRAY;
  const Value call{inInputOrder(makeAggregate(function, type, element.handle), rows.order, expressions_)};
  const ColumnId column = scalars.newColumn(call);
  plan = algebra::join(
      JoinKind::Inner,
      {plan, makePlan(algebra::Aggregate{.calls = {call}, .scalar = true}, {rows.plan}, {column})}, {});

  const Const* empty = pg::guard([&] {
    const Datum array = PointerGetDatum(construct_empty_array(get_element_type(type)));
    return makeConst(type, -1, exprCollation(nodeOf(call)), -1, array, false, false);
  });
  return scalars.choose(scalars.isNull(scalars.reference(column)), {empty}, scalars.reference(column));
}

}  // namespace kept::query

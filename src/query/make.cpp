#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_aggregate.h"
#include "parser/parse_coerce.h"
}

namespace kept::query {

Oid typeOf(const void* expression) { return pg::call(exprType, pg::as<Node>(expression)); }

Oid baseTypeOf(const void* expression) { return pg::call(getBaseType, typeOf(expression)); }

Query* makeSelect() {
  auto* query = KEPT_NODE(Query);
  query->commandType = CMD_SELECT;
  query->canSetTag = true;
  query->jointree = KEPT_NODE(FromExpr);
  return query;
}

void addOutput(Query* query, const void* expression) {
  const int number = list_length(query->targetList) + 1;
  pg::append(query->targetList, pg::call(makeTargetEntry, pg::as<Expr>(expression), number,
                                         pg::copyText("c" + std::to_string(number)), false));
}

int addEntry(Query* query, RangeTblEntry* entry, int columns) {
  List* names = NIL;
  for (int i = 1; i <= columns; ++i)
    pg::append(names, pg::call(makeString, pg::copyText("c" + std::to_string(i))));
  entry->eref = pg::call(makeAlias, "t", names);
  entry->inFromCl = true;
  if (entry->rtekind == RTE_RELATION) return pg::call(pg::addTrustedRelation, query, entry);
  pg::append(query->rtable, entry);
  return list_length(query->rtable);
}

int addSubquery(Query* query, Query* subquery) {
  auto* entry = KEPT_NODE(RangeTblEntry);
  entry->rtekind = RTE_SUBQUERY;
  entry->subquery = subquery;
  entry->lateral = pg::call(contain_vars_of_level, pg::as<Node>(subquery), 1);
  return addEntry(query, entry, pg::call(ExecCleanTargetListLength, subquery->targetList));
}

int addFunctions(Query* query, List* functions, int columns, bool ordinality) {
  auto* entry = KEPT_NODE(RangeTblEntry);
  entry->rtekind = RTE_FUNCTION;
  entry->functions = functions;
  entry->funcordinality = ordinality;
  entry->lateral = true;
  return addEntry(query, entry, columns);
}

Node* makeEntryReference(int index) {
  auto* reference = KEPT_NODE(RangeTblRef);
  reference->rtindex = index;
  return pg::as<Node>(reference);
}

List* readFrom(Query* query, Query* subquery) {
  const int index = addSubquery(query, subquery);
  pg::append(query->jointree->fromlist, makeEntryReference(index));
  List* columns = NIL;
  for (auto* target : pg::each<TargetEntry>(subquery->targetList)) {
    if (!target->resjunk) pg::append(columns, pg::call(makeVarFromTargetEntry, index, target));
  }
  return columns;
}

Query* selectAllFrom(Query* subquery) {
  Query* query = makeSelect();
  for (const Node* column : pg::each<Node>(readFrom(query, subquery))) addOutput(query, column);
  return query;
}

WindowClause* makeFrame(int options, unsigned number) {
  auto* frame = KEPT_NODE(WindowClause);
  frame->frameOptions = options;
  frame->winref = number;
  return frame;
}

Node* makeRankingCall(Oid function) {
  auto* call = KEPT_NODE(WindowFunc);
  call->winfnoid = function;
  call->wintype = INT8OID;
  call->winref = 1;
  call->location = -1;
  return pg::as<Node>(call);
}

void addOrdinality(Query* query) {
  WindowClause* window = makeFrame(FRAMEOPTION_DEFAULTS, 1);
  window->name = pg::copyText(kOrdinalityWindow);
  query->windowClause = pg::listOf(window);
  query->hasWindowFuncs = true;
  addOutput(query, makeRankingCall(F_ROW_NUMBER));
}

SortGroupClause* makeSortClause(const algebra::Key& key, unsigned reference) {
  auto* clause = KEPT_NODE(SortGroupClause);
  clause->tleSortGroupRef = reference;
  clause->eqop = key.equality;
  clause->sortop = key.order;
  clause->nulls_first = key.nulls_first;
  clause->hashable = key.hashable;
  pg::call(pg::noteSortDirection, clause);
  return clause;
}

algebra::Key keyOf(const SortGroupClause* clause, algebra::ColumnId column) {
  return {column, clause->eqop, clause->sortop, clause->nulls_first, clause->hashable};
}

Node* makeIntegerConstant(int value) {
  return pg::as<Node>(pg::call(makeConst, INT4OID, -1, InvalidOid, 4, Int32GetDatum(value), false, true));
}

Node* makeIntervalConstant(Timestamp microseconds) {
  auto* span = pg::allocate<Interval>();
  span->time = microseconds;
  return pg::as<Node>(pg::call(makeConst, INTERVALOID, -1, InvalidOid, sizeof(Interval),
                               IntervalPGetDatum(span), false, false));
}

Node* makeCall(Oid function, Oid result, List* arguments) {
  return pg::as<Node>(
      pg::call(makeFuncExpr, function, result, arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
}

Node* makeAggregate(Oid function, Oid result, const void* argument) {
  auto* call = KEPT_NODE(Aggref);
  call->aggfnoid = function;
  call->aggtype = result;
  call->aggkind = AGGKIND_NORMAL;
  call->aggstar = argument == nullptr;
  call->aggno = call->aggtransno = call->location = -1;
  if (argument == nullptr) return pg::as<Node>(call);
  call->inputcollid = pg::call(exprCollation, pg::as<Node>(argument));
  if (pg::call(type_is_collatable, result)) call->aggcollid = call->inputcollid;
  pg::appendOid(call->aggargtypes, typeOf(argument));
  pg::append(call->args, pg::call(makeTargetEntry, pg::as<Expr>(argument), 1, nullptr, false));
  return pg::as<Node>(call);
}

Node* makeFloatConstant(double value) {
  return pg::as<Node>(pg::call(makeConst, FLOAT8OID, -1, InvalidOid, 8, Float8GetDatum(value), false, true));
}

Node* makeCast(const void* value, Oid type, int modifier) {
  return pg::call(coerce_to_target_type, nullptr, pg::as<Node>(value), typeOf(value), type, modifier,
                  COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
}

Node* makeCastThroughText(const void* value, Oid type, int form) {
  auto* cast = KEPT_NODE(CoerceViaIO);
  cast->arg = pg::as<Expr>(value);
  cast->resulttype = type;
  cast->coerceformat = static_cast<CoercionForm>(form);
  cast->location = -1;
  return pg::as<Node>(cast);
}

namespace {

Node* makeOperation(const char* op, Oid result, Oid left_type, const void* first, const void* second) {
  const Oid type = baseTypeOf(first);
  return pg::guard([&] {
    List* name = list_make2(makeString(pstrdup("pg_catalog")), makeString(pstrdup(op)));
    Expr* call = make_opclause(OpernameGetOprid(name, left_type, type), result, false, pg::as<Expr>(first),
                               pg::as<Expr>(second), InvalidOid, InvalidOid);
    set_opfuncid(pg::as<OpExpr>(call));
    return pg::as<Node>(call);
  });
}

}  // namespace

Node* makeTest(const char* op, const void* left, const void* right) {
  return makeOperation(op, BOOLOID, baseTypeOf(left), left, right);
}

Node* makeTestBy(Oid op, Oid collation, const void* left, const void* right) {
  auto* test = pg::as<OpExpr>(pg::call(make_opclause, op, BOOLOID, false, pg::as<::Expr>(left),
                                       pg::as<::Expr>(right), InvalidOid, collation));
  pg::call(set_opfuncid, test);
  return pg::as<Node>(test);
}

Node* makeNegation(const void* number) {
  return makeOperation("-", baseTypeOf(number), InvalidOid, number, nullptr);
}

Node* withoutRelabels(const void* expression) {
  return IsA(expression, RelabelType) ? withoutRelabels(pg::as<RelabelType>(expression)->arg)
                                      : pg::as<Node>(expression);
}

Node* makeBooleanTest(const void* condition, int test) {
  auto* made = KEPT_NODE(BooleanTest);
  made->arg = pg::as<Expr>(condition);
  made->booltesttype = static_cast<BoolTestType>(test);
  made->location = -1;
  return pg::as<Node>(made);
}

// With no other result it gives a null, and keeps the type's modifier.
Node* makeCase(const void* condition, const void* then, const void* otherwise) {
  auto* when = KEPT_NODE(CaseWhen);
  when->expr = pg::as<Expr>(condition);
  when->result = pg::as<Expr>(then);
  auto* choice = KEPT_NODE(CaseExpr);
  choice->casetype = typeOf(then);
  choice->casecollid = pg::call(exprCollation, pg::as<Node>(then));
  choice->args = pg::listOf(when);
  if (otherwise == nullptr)
    otherwise = pg::call(makeNullConst, choice->casetype, pg::call(exprTypmod, pg::as<Node>(then)),
                         choice->casecollid);
  choice->defresult = pg::as<Expr>(otherwise);
  choice->location = when->location = -1;
  return pg::as<Node>(choice);
}

Node* makeCoalesce(const void* value, const void* otherwise) {
  auto* either = KEPT_NODE(CoalesceExpr);
  either->coalescetype = typeOf(value);
  either->coalescecollid = pg::call(exprCollation, pg::as<Node>(value));
  either->args = pg::listOf(value, otherwise);
  either->location = -1;
  return pg::as<Node>(either);
}

Node* makeSubLink(int kind, Query* subquery) {
  auto* link = KEPT_NODE(SubLink);
  link->subLinkType = static_cast<SubLinkType>(kind);
  link->subselect = pg::as<Node>(subquery);
  link->location = -1;
  return pg::as<Node>(link);
}

List* makeFunctionList(Node* call, int columns) {
  pg::as<FuncExpr>(call)->funcretset = true;
  auto* function = KEPT_NODE(RangeTblFunction);
  function->funcexpr = call;
  function->funccolcount = columns;
  return pg::listOf(function);
}

Node* makeAnd(List* conditions) {
  return conditions == NIL ? nullptr : pg::as<Node>(pg::call(make_ands_explicit, conditions));
}

Node* makeOr(List* conditions) {
  if (list_length(conditions) == 1) return pg::as<Node>(linitial(conditions));
  return pg::as<Node>(pg::call(make_orclause, conditions));
}

Node* shifted(const void* expression, int levels) {
  Node* copy = pg::copy(pg::as<Node>(expression));
  if (levels != 0) pg::call(IncrementVarSublevelsUp, copy, levels, 0);
  return copy;
}

Node* makeNullTest(void* value, bool is_null) {
  auto* test = KEPT_NODE(NullTest);
  test->arg = pg::as<Expr>(value);
  test->nulltesttype = is_null ? IS_NULL : IS_NOT_NULL;
  test->location = -1;
  return pg::as<Node>(test);
}

}  // namespace kept::query

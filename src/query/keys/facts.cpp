#include "query/keys/facts.hpp"

#include "pg/names.hpp"
#include "query/keys/types.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

Comparison comparisonOf(const ColumnType& column) { return {column.type, column.collation}; }

// A condition that the same rows pass: x for x IS TRUE, and NOT x for x IS FALSE.
Node* withoutTruthTests(Node* condition) {
  return pg::rewrite(condition, [](Node* node, int /*depth*/) -> Node* {
    if (is_andclause(node) || is_orclause(node) || IsA(node, List)) return nullptr;
    const auto* test = pg::as<BooleanTest>(node);
    if (!IsA(node, BooleanTest) || (test->booltesttype != IS_TRUE && test->booltesttype != IS_FALSE))
      return node;
    Node* tested = pg::as<Node>(test->arg);
    return withoutTruthTests(test->booltesttype == IS_TRUE ? tested : pg::call(negate_clause, tested));
  });
}

}  // namespace

bool CatalogFacts::isVolatile(algebra::Expr expr) {
  pg::checkForInterrupts();
  return pg::call(contain_volatile_functions, nodeOf(expr));
}

bool CatalogFacts::isExact(algebra::Expr expr) { return Comparison::of(nodeOf(expr)).exact(); }

bool CatalogFacts::comparesAlike(ColumnId first, ColumnId second) {
  return first == second ||
         comparisonOf(expressions_.typeOf(first)).sameAs(comparisonOf(expressions_.typeOf(second)));
}

bool CatalogFacts::groupsByAgreement(const algebra::Key& key) {
  const Comparison column = comparisonOf(expressions_.typeOf(key.column));
  if (!OidIsValid(key.equality)) return column.exact();
  return column.isEquality(key.equality);
}

Node* CatalogFacts::folded(algebra::Expr literal) {
  Node*& value = folded_[literal.handle];
  if (value == nullptr) value = pg::call(eval_const_expressions, nullptr, nodeOf(literal));
  return value;
}

bool CatalogFacts::differ(algebra::Expr first, algebra::Expr second, ColumnId column) {
  pg::checkForInterrupts();
  const auto* one = pg::as<Const>(folded(first));
  const auto* other = pg::as<Const>(folded(second));
  if (!IsA(one, Const) || !IsA(other, Const)) return false;
  if (one->constisnull || other->constisnull) return one->constisnull != other->constisnull;

  const ColumnType& type = expressions_.typeOf(column);
  const Oid base = pg::call(getBaseType, type.type);
  const auto fits = [&](const Const* value) { return pg::call(getBaseType, value->consttype) == base; };
  if (!fits(one) || !fits(other) || !comparisonOf(type).sortable() || base == RECORDOID) return false;
  // Any deterministic collation would do, and a column of a UNION ALL may have none.
  const Oid collation = OidIsValid(type.collation) ? type.collation : one->constcollid;
  TypeCacheEntry* entry = pg::call(lookup_type_cache, base, TYPECACHE_EQ_OPR_FINFO);
  return !DatumGetBool(
      pg::call(FunctionCall2Coll, &entry->eq_opr_finfo, collation, one->constvalue, other->constvalue));
}

bool CatalogFacts::implies(const algebra::Exprs& conditions, algebra::Expr predicate) {
  const algebra::ColumnSet reads = expressions_.columnsOf(predicate);
  const auto concerns = [&](ColumnId column) { return reads.contains(column); };
  List* clauses = NIL;
  for (const algebra::Expr condition : conditions) {
    Node* node = nodeOf(condition);
    if (std::ranges::none_of(expressions_.columnsOf(condition), concerns)) continue;
    if (pg::call(checkExprHasSubLink, node) || pg::call(contain_mutable_functions, node)) continue;
    // Index predicates are kept in this form, and are matched node for node.
    pg::append(clauses,
               pg::call(canonicalize_qual, pg::as<::Expr>(withoutTruthTests(folded(condition))), false));
  }
  Node* wanted = withoutTruthTests(nodeOf(predicate));
  // NOT x implies x IS NOT TRUE, and x implies x IS NOT FALSE.
  if (const auto* test = pg::as<BooleanTest>(wanted);
      IsA(wanted, BooleanTest) && (test->booltesttype == IS_NOT_TRUE || test->booltesttype == IS_NOT_FALSE)) {
    Node* tested = pg::as<Node>(test->arg);
    wanted = makeOr(
        pg::listOf(wanted, test->booltesttype == IS_NOT_FALSE ? tested : pg::call(negate_clause, tested)));
  }
  return pg::call(predicate_implied_by, pg::listOf(wanted), clauses, false);
}

std::string CatalogFacts::describe(algebra::Expr expr) {
  std::vector<std::string> names;
  for (const ColumnId column : expressions_.columnsOf(expr)) {
    const std::string& name = expressions_.typeOf(column).name;
    names.push_back(name.empty() ? "an expression" : name);
  }
  if (names.empty()) return "a constant";
  const Node* node = nodeOf(expr);
  while (const auto cast = asCast(node)) node = cast->argument;
  return IsA(node, Var) ? names.front() : "an expression of " + pg::join(names, " and ");
}

}  // namespace kept::query

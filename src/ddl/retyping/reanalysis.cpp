// A stored query has the casts that its former types called for, and its text shows them as if the user had
// written them. coalesce(a, b) is shown as coalesce(a, b::bigint), which would round b once that is numeric.
// So the casts that the user did not write are taken out first.
#include "ddl/retyping/reanalysis.hpp"

#include "ddl/schema/casts.hpp"
#include "pg/compat/ddl.hpp"
#include "pg/names.hpp"
#include "pg/values/sql_text.hpp"
#include "planner/rewrites.hpp"
#include "query/expand.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/parser.h"
}

namespace kept::ddl {
namespace {

std::string textOfQuery(const Query* query) { return pg::call(pg_get_querydef, pg::copy(query), false); }

// What the user wrote, if the query around it is just what castOutputs would put there.
Query* withoutSchemaCasts(Oid view, Query* stored) {
  const RangeTblEntry* inner = planner::onlySourceOf(stored).entry;
  if (inner == nullptr || inner->rtekind != RTE_SUBQUERY || std::strcmp(inner->eref->aliasname, "query") != 0)
    return stored;
  const ColumnTypes columns = catalog::columnsOf(view);
  if (catalog::columnsOf(inner->subquery).size() != columns.size()) return stored;
  bool is_ours = false;
  pg::attempt([&] {
    const Query* cast = pg::asRuleAction(view, castOutputs(pg::copy(inner->subquery), columns, ""));
    Query* same_names = pg::copy(stored);
    int position = 0;
    for (auto* output : pg::each<TargetEntry>(same_names->targetList)) {
      if (!output->resjunk) output->resname = pg::copyText(columns.at(position++).name);
    }
    planner::onlySourceOf(same_names).entry->alias =
        pg::call(makeAlias, "query", catalog::nameList(catalog::mapped(columns, &ColumnType::name)));
    is_ours = textOfQuery(cast) == textOfQuery(same_names);
  });
  return is_ours ? inner->subquery : stored;
}

Node* withoutImplicitCasts(const void* tree) {
  pg::checkStackDepth();
  return pg::rewrite(tree, [](Node* node, int /*depth*/) {
    Node* bare = pg::call(strip_implicit_coercions, node);
    return bare != node ? withoutImplicitCasts(bare) : nullptr;
  });
}

bool isString(Oid type) { return pg::call(TypeCategory, type) == TYPCATEGORY_STRING; }

// 'paid' for 'paid'::text, also in a list of such.
Node* bareLiteral(Node* value) {
  if (IsA(value, ArrayExpr)) {
    const auto is_constant = [](const Node* item) { return IsA(item, Const); };
    const auto* list = pg::as<ArrayExpr>(value);
    if (!isString(list->element_typeid) || pg::each<Node>(list->elements).any(std::not_fn(is_constant)))
      return value;
    value = pg::as<Node>(pg::call(evaluate_expr, pg::as<Expr>(value), list->array_typeid, -1, InvalidOid));
  } else if (!IsA(value, Const) || !isString(query::typeOf(value))) {
    return value;
  }
  const auto* constant = pg::as<Const>(value);
  if (constant->constisnull) return value;
  Oid output = InvalidOid;
  bool varying = false;
  pg::call(getTypeOutputInfo, constant->consttype, &output, &varying);
  const char* text = pg::call(OidOutputFunctionCall, output, constant->constvalue);
  return pg::as<Node>(
      pg::call(makeConst, UNKNOWNOID, -1, InvalidOid, -2, CStringGetDatum(text), false, false));
}

// A literal took its type from the column beside it, and a missing ELSE from the other branches.
void untypeLiterals(Query* query) {
  for (Node* node : pg::nodesIn(query)) {
    List* arguments = NIL;
    if (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr))
      arguments = pg::as<OpExpr>(node)->args;
    if (IsA(node, ScalarArrayOpExpr)) arguments = pg::as<ScalarArrayOpExpr>(node)->args;
    if (IsA(node, CoalesceExpr)) arguments = pg::as<CoalesceExpr>(node)->args;
    if (pg::each<Node>(arguments).any([](const Node* argument) { return IsA(argument, Var); })) {
      for (int i = 0; i < list_length(arguments); ++i)
        lfirst(list_nth_cell(arguments, i)) = bareLiteral(pg::as<Node>(list_nth(arguments, i)));
    }
    if (!IsA(node, CaseExpr)) continue;
    auto* choice = pg::as<CaseExpr>(node);
    if (IsA(choice->defresult, Const) && pg::as<Const>(choice->defresult)->constisnull)
      choice->defresult = pg::as<Expr>(pg::call(makeNullConst, UNKNOWNOID, -1, InvalidOid));
    if (choice->arg == nullptr || !IsA(choice->arg, Var)) continue;
    for (const auto* branch : pg::each<CaseWhen>(choice->args)) {
      if (!IsA(branch->expr, OpExpr)) continue;
      void*& compared = llast(pg::as<OpExpr>(branch->expr)->args);
      compared = bareLiteral(pg::as<Node>(compared));
    }
  }
}

Query* analyzeText(const std::string& text) {
  const char* source = pg::copyText(text);
  Query* query = nullptr;
  pg::withoutPositions([&] {
    auto* parsed = pg::as<RawStmt>(linitial(pg::call(raw_parser, source, RAW_PARSE_DEFAULT)));
    query = pg::call(parse_analyze_fixedparams, parsed, source, nullptr, 0, nullptr);
  });
  return query;
}

// Those under which every constant is read back as it was printed.
pg::Settings exactSettings() {
  return {{"DateStyle", "ISO"},  {"IntervalStyle", "postgres"}, {"extra_float_digits", "3"},
          {"array_nulls", "on"}, {"xmloption", "content"},      {"lc_monetary", "C"},
          {"TimeZone", "UTC"}};
}

// The table was widened for longer values, and the first of them would be the view's error.
void warnOfLengths(Oid view, const ColumnTypes& before, const ColumnTypes& after, const ColumnTypes& declared,
                   const std::string& undeclare) {
  for (std::size_t i = 0; i < declared.size(); ++i) {
    if (!isString(after.at(i).type) || !lengthToCheck(after[i], declared[i]) ||
        lengthToCheck(before.at(i), declared[i]))
      continue;
    pg::warn({ERRCODE_WARNING,
              "column \"" + declared[i].name + "\" of materialized view " + pg::quotedRelationName(view) +
                  " stays " + catalog::typeName(declared[i]) + ", as declared",
              "The query now gives " + catalog::typeName(after[i]) + ", and a longer value will be an error.",
              "For the view to take the new type, run " + undeclare +
                  " before the change of type, or make the view again."});
  }
}

}  // namespace

QueryText::QueryText(Oid view) : view_(view) {
  const pg::AsRole owner(pg::relationOwner(view), exactSettings());
  const Query* uncast = withoutSchemaCasts(view, query::storedQuery(view));
  former_outputs_ = catalog::columnsOf(uncast);
  auto* written = pg::as<Query>(withoutImplicitCasts(uncast));
  text_ = textOfQuery(written);
  untypeLiterals(written);
  with_bare_literals_ = textOfQuery(written);
}

// A stored query does not tell 'paid' from 'paid'::text, so the second reading is tried only if it must be.
Query* QueryText::analyze() const {
  const pg::AsRole owner(pg::relationOwner(view_), exactSettings());
  Query* query = nullptr;
  const auto error = pg::attempt([&] { query = analyzeText(text_); });
  if (error && pg::attempt([&] { query = analyzeText(with_bare_literals_); })) throw pg::Error(*error);
  ColumnTypes wanted = catalog::columnsOf(view_);
  // A view that is no longer declared keeps the casts of the columns that this does not concern.
  const ColumnTypes outputs =
      catalog::requireDeclaration(view_).declared ? ColumnTypes() : catalog::columnsOf(query);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].type == former_outputs_.at(i).type && outputs[i].modifier == former_outputs_[i].modifier)
      continue;
    wanted[i].type = outputs[i].type;
    wanted[i].modifier = outputs[i].modifier;
  }
  // A view that lost its last option would no longer be kept.
  const std::string undeclare =
      "ALTER MATERIALIZED VIEW " + pg::qualifiedRelationName(view_) +
      (catalog::requireDeclaration(view_).options.empty() ? " SET (kept.maintain = 'async')," : "") +
      " RESET (kept.schema)";
  warnOfLengths(view_, former_outputs_, catalog::columnsOf(query), wanted, undeclare);
  try {
    return castOutputs(query, wanted, pg::relationName(view_));
  } catch (const pg::Error& mismatch) {
    if (mismatch.code() != ERRCODE_DATATYPE_MISMATCH) throw;
    pg::Report report = mismatch.report();
    report.hint = "For the view to take the new type, first run " + undeclare +
                  "; and declare its schema again afterwards. For it to keep its type, "
                  "first replace its query by one that casts the column to the new type and back.";
    pg::raise(report);
  }
}

}  // namespace kept::ddl

#include "catalog/declaration/expression_text.hpp"

#include "pg/values/sql_text.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
}

namespace kept::catalog {
namespace {

constexpr std::string_view kPrefix = "SELECT ROW(";

const ColumnTypes& columnsIn(const ParseState* state) {
  return *static_cast<const ColumnTypes*>(state->p_ref_hook_state);
}

Node* columnAt(const ColumnTypes& columns, std::size_t position) {
  const ColumnType& column = columns[position];
  const Oid collation = OidIsValid(column.collation) ? column.collation : get_typcollation(column.type);
  return pg::as<Node>(
      makeVar(1, static_cast<AttrNumber>(position + 1), column.type, column.modifier, collation, 0));
}

// The parser calls these two, and itself reports a reference that they leave unresolved.
Node* columnByName(ParseState* state, ColumnRef* reference) {
  if (list_length(reference->fields) != 1 || !IsA(linitial(reference->fields), String)) return nullptr;
  for (std::size_t i = 0; i < columnsIn(state).size(); ++i) {
    if (columnsIn(state)[i].name == strVal(linitial(reference->fields))) return columnAt(columnsIn(state), i);
  }
  return nullptr;
}

Node* columnByNumber(ParseState* state, ParamRef* reference) {
  const bool exists =
      reference->number >= 1 && std::cmp_less_equal(reference->number, columnsIn(state).size());
  return exists ? columnAt(columnsIn(state), reference->number - 1) : nullptr;
}

Node* withPlaceholdersFor(const Node* expression, std::vector<const Var*>& variables) {
  return pg::rewrite(expression, [&](Node* node, int /*depth*/) -> Node* {
    // A relabeling that sets a collation would be printed as a cast, which does not.
    if (auto* relabel = pg::as<RelabelType>(node);
        IsA(node, RelabelType) && OidIsValid(relabel->resultcollid) &&
        relabel->resultcollid != pg::call(exprCollation, pg::as<Node>(relabel->arg)) &&
        relabel->resulttype == pg::call(exprType, pg::as<Node>(relabel->arg))) {
      auto* collated = KEPT_NODE(CollateExpr);
      collated->arg = pg::as<Expr>(withPlaceholdersFor(pg::as<Node>(relabel->arg), variables));
      collated->collOid = relabel->resultcollid;
      return pg::as<Node>(collated);
    }
    if (!IsA(node, Var)) return nullptr;
    const Var* variable = variables.emplace_back(pg::as<Var>(node));
    auto* placeholder = KEPT_NODE(Param);
    placeholder->paramkind = PARAM_EXTERN;
    placeholder->paramid = static_cast<int>(variables.size());
    placeholder->paramtype = variable->vartype;
    placeholder->paramtypmod = variable->vartypmod;
    placeholder->paramcollid = variable->varcollid;
    return pg::as<Node>(placeholder);
  });
}

}  // namespace

pg::Settings portableSettings() {
  return {{"search_path", "pg_catalog"},
          {"DateStyle", "ISO, MDY"},
          {"IntervalStyle", "postgres"},
          {"TimeZone", "UTC"},
          {"extra_float_digits", "3"},
          {"bytea_output", "hex"},
          {"quote_all_identifiers", "off"},
          {"standard_conforming_strings", "on"},
          {"array_nulls", "on"}};
}

std::vector<Node*> parseExpressions(const std::string& text, const ColumnTypes& columns, Naming naming,
                                    int kind, FunctionRef<void(Node*)> check) {
  // With balanced parentheses, the text cannot reach outside the row constructor.
  if (pg::tokenize(text).empty()) pg::syntaxError(text, text.size(), "Write an expression.");
  const List* statements = pg::parseEdited(text, text, std::string(kPrefix), "\n)");
  const auto* select = pg::as<SelectStmt>(pg::as<RawStmt>(linitial(statements))->stmt);
  ParseState* state = pg::call(make_parsestate, nullptr);
  state->p_sourcetext = pg::copyText(std::string(kPrefix) + text);
  state->p_ref_hook_state = const_cast<ColumnTypes*>(&columns);
  if (naming == Naming::Numbers) {
    state->p_paramref_hook = columnByNumber;
  } else {
    state->p_pre_columnref_hook = columnByName;
  }
  std::vector<Node*> expressions;
  const auto analyze = [&] {
    for (Node* raw :
         pg::each<Node>(pg::as<RowExpr>(pg::as<ResTarget>(linitial(select->targetList))->val)->args)) {
      Node* expression = pg::call(transformExpr, state, raw, static_cast<ParseExprKind>(kind));
      pg::call(assign_expr_collations, state, expression);
      check(expression);
      expressions.push_back(expression);
    }
  };
  pg::pointingInto(text, analyze, kPrefix.size());
  return expressions;
}

std::string withPlaceholders(const std::string& text, FunctionRef<std::string(std::size_t)> name) {
  std::string result;
  char quote = 0;
  for (std::size_t i = 0; i < text.size();) {
    const std::size_t end = std::min(text.find_first_not_of("0123456789", i + 1), text.size());
    if (quote == 0 && text[i] == '$' && end > i + 1) {
      result += name(std::strtoul(text.c_str() + i + 1, nullptr, 10));
      i = end;
      continue;
    }
    if (quote == 0 ? text[i] == '\'' || text[i] == '"' : text[i] == quote)
      quote = quote == 0 ? text[i] : '\0';
    result += text[i++];
  }
  return result;
}

std::string printExpression(const Node* expression, FunctionRef<std::string(const Var*)> name,
                            bool implicit_casts) {
  std::vector<const Var*> variables;
  const char* text =
      pg::call(deparse_expression, withPlaceholdersFor(expression, variables), NIL, false, implicit_casts);
  return withPlaceholders(text, [&](std::size_t number) { return name(variables.at(number - 1)); });
}

}  // namespace kept::catalog

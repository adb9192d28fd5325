#include "stats/fields/expression_text.hpp"

#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "query/calls.hpp"
#include "query/make.hpp"
#include "query/time/clock.hpp"
#include "query/time/time_words.hpp"

#include "pg/postgres.hpp"

namespace kept::stats {
namespace {

bool isDateOrTime(Oid type) {
  return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID || type == INTERVALOID;
}

// The server's own functions of dates and times are only stable, as they read settings that a view pins.
bool readsMoreThanArguments(Oid function) {
  const char volatility = pg::call(func_volatile, function);
  if (volatility == PROVOLATILE_IMMUTABLE) return false;
  Oid* arguments = nullptr;
  int count = 0;
  const Oid result = pg::call(get_func_signature, function, &arguments, &count);
  if (volatility != PROVOLATILE_STABLE || !pg::isBuiltIn(function) || count == 0) return true;
  return arguments[0] == CSTRINGOID ||
         (!isDateOrTime(result) && std::none_of(arguments, arguments + count, isDateOrTime));
}

std::vector<Node*> parse(const std::string& text, const ColumnTypes& columns, catalog::Naming naming) {
  return catalog::parseExpressions(text, columns, naming, EXPR_KIND_STATS_EXPRESSION,
                                   [](Node* expression) { requireFunctionOfRow(expression); });
}

}  // namespace

void requireFunctionOfRow(Node* expression) {
  const auto refuse = [](const std::string& what) {
    pg::raise({ERRCODE_INVALID_OBJECT_DEFINITION, "a field's expression cannot use " + what,
               "Its value must follow from the view's row alone.",
               "Compute the value in the view's query, as a column."});
  };
  for (Node* node : pg::nodesIn(expression)) {
    if (query::isClockCall(node) || query::castsTimeWord(node) || IsA(node, SQLValueFunction))
      refuse("the current time or session");
    if (IsA(node, Var) && pg::as<Var>(node)->varattno <= 0) refuse("the whole row");
    for (const Oid function : query::functionsOf(node)) {
      if (readsMoreThanArguments(function))
        refuse("function " + std::string(pg::call(get_func_name, function)) + ", which is not immutable");
    }
  }
  if (pg::nodesIn(expression, T_Var).empty()) refuse("constants alone");
  if (pg::call(get_typtype, query::typeOf(expression)) == TYPTYPE_PSEUDO)
    refuse("a pseudo-type as its result");
}

std::vector<Node*> parseExpressions(const std::string& text, const ColumnTypes& columns) {
  return parse(text, columns, catalog::Naming::Names);
}

std::string storedText(const Node* expression) {
  const pg::WithSettings portable(portableSettings());
  return catalog::printExpression(
      expression, [](const Var* column) { return '$' + std::to_string(column->varattno); }, false);
}

Node* parseStored(const catalog::Field& field, const ColumnTypes& columns) {
  const std::string text =
      field.collation.empty() ? field.expression : '(' + field.expression + ") COLLATE " + field.collation;
  const pg::WithSettings portable(portableSettings());
  const std::vector<Node*> expressions = parse(text, columns, catalog::Naming::Numbers);
  if (expressions.size() != 1) pg::raise({ERRCODE_SYNTAX_ERROR, "a field has one expression"});
  return expressions.front();
}

std::string withColumnNames(const std::string& stored, const ColumnTypes& columns) {
  return catalog::withPlaceholders(stored, [&](std::size_t number) {
    return number >= 1 && number <= columns.size() ? pg::quoteIdentifier(columns[number - 1].name) : "?";
  });
}

std::string printExpression(const Node* expression, FunctionRef<std::string(const Var*)> name) {
  return catalog::printExpression(expression, name, true);
}

}  // namespace kept::stats

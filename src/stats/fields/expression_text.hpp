// Expressions over a view's columns, to and from text. In the trees, column n is the Var (1, n).
#pragma once

#include <string>
#include <vector>

#include "pg/handles.hpp"
#include "row/row_format.hpp"

namespace kept::stats {

ColumnTypes columnTypesOf(Oid view);

// A list of expressions as a user writes it. Raises for one that is not a function of the row alone.
std::vector<Node*> parseExpressions(const std::string& text, const ColumnTypes& columns);
void requireFunctionOfRow(Node* expression);

// The form that a label holds, which means the same in every session.
std::string storedText(const Node* expression);
Node* parseStored(const std::string& text, const ColumnTypes& columns);
// That form with the columns' present names.
std::string withColumnNames(const std::string& stored, const ColumnTypes& columns);

// SQL for an expression whose Vars are written as `name` says, under the session's settings.
std::string printExpression(const Node* expression, FunctionRef<std::string(const Var*)> name);

// The settings under which constants are printed and read without loss.
pg::Settings portableSettings();

}  // namespace kept::stats

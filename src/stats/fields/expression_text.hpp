// Fields' expressions, to and from text. In the trees, column n is the Var (1, n).
#pragma once

#include <string>
#include <vector>

#include "catalog/declaration/declaration.hpp"
#include "catalog/declaration/expression_text.hpp"
#include "row/column_type.hpp"

namespace kept::stats {

// A list of expressions as a user writes it. Raises for one that is not a function of the row alone.
std::vector<Node*> parseExpressions(const std::string& text, const ColumnTypes& columns);
void requireFunctionOfRow(Node* expression);

// The form that a label holds, which means the same in every session.
std::string storedText(const Node* expression);
Node* parseStored(const catalog::Field& field, const ColumnTypes& columns);  // its collation is a COLLATE
// That form with the columns' present names.
std::string withColumnNames(const std::string& stored, const ColumnTypes& columns);

// SQL for an expression whose Vars are written as `name` says, under the session's settings.
std::string printExpression(const Node* expression, FunctionRef<std::string(const Var*)> name);

using catalog::portableSettings;

}  // namespace kept::stats

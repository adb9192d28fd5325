// The expressions that a label holds, to and from text. In the trees, a relation's n-th column is the Var (1,
// n).
#pragma once

#include <string>
#include <vector>

#include "pg/handles.hpp"
#include "row/column_type.hpp"

namespace kept::catalog {

enum class Naming { Names, Numbers };  // a column's number is written as $n

// A list of expressions. `kind` is a ParseExprKind, and `check` raises for one that is not wanted.
std::vector<Node*> parseExpressions(const std::string& text, const ColumnTypes& columns, Naming naming,
                                    int kind, FunctionRef<void(Node*)> check);

// SQL for an expression whose Vars are written as `name` says, under the session's settings.
std::string printExpression(const Node* expression, FunctionRef<std::string(const Var*)> name,
                            bool implicit_casts);

// Replaces each $n that stands outside quotes.
std::string withPlaceholders(const std::string& text, FunctionRef<std::string(std::size_t)> name);

// The settings under which constants are printed and read without loss.
pg::Settings portableSettings();

}  // namespace kept::catalog

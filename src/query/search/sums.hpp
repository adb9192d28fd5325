// Arithmetic whose position is a sum of its arguments' positions.
#pragma once

#include <vector>

#include "pg/fwd.hpp"

namespace kept::query {

inline constexpr double kShareLostInReals = 1e-6;  // at most, by one operation

using Sum = std::vector<std::pair<const Node*, double>>;  // terms, each with its factor

// The sign of an operator on numbers that at most rounds its last digits: + - * or /. Else zero.
char arithmeticOf(const Node* node);

Sum termsOf(const Node* term);  // one level down; empty if it is no such arithmetic
// If the value is a constant times another, that other. Else itself, times one.
std::pair<const Node*, double> withoutFactors(const Node* value);

const Node* argumentOfAbs(const Node* node);  // null for any other node

// For now() − created, whose value has days and no months.
bool isDifferenceOfTimes(const Node* node);

}  // namespace kept::query

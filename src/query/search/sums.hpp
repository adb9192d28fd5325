// Arithmetic whose position is a sum of its arguments' positions.
#pragma once

#include <vector>

#include "pg/fwd.hpp"

namespace kept::query {

using Sum = std::vector<std::pair<const Node*, double>>;  // terms, each with its factor

Sum termsOf(const Node* term);  // one level down; empty if it is no such arithmetic
// If the value is a constant times another, that other. Else itself, times one.
std::pair<const Node*, double> withoutFactors(const Node* value);

const Node* argumentOfAbs(const Node* node);  // null for any other node

// For now() − created, whose value has days and no months.
bool isDifferenceOfTimes(const Node* node);

}  // namespace kept::query

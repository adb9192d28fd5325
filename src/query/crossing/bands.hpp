// Where the rows lie for which a comparison with the time can change.
#pragma once

#include <optional>
#include <vector>

#include "query/expressions.hpp"

namespace kept::query {

// The rows whose value lies between the bound at one time and the bound at the next. Both are positions.
struct Band {
  Node* value;             // reads no time
  Node* bound;             // reads the time, and no column but a parameter such as a time zone
  bool exact = false;      // the two are the comparison's own sides
  Node* margin = nullptr;  // by which it is wider at both ends, if at all
};

// A row that is in none of them keeps its result, unless a bound becomes null or stops being so.
// Nothing if the predicate is of no known form.
std::optional<std::vector<Band>> bandsOf(algebra::Expr predicate, Expressions& expressions);

// Whether two values differ in their images, which every type has.
Node* makeDiffer(const void* left, const void* right);

}  // namespace kept::query

// The position of a value that has an order but is no number, such as text, is an array of that value. An
// empty array is then below every position, and an array of a null above.
#pragma once

#include <optional>

#include "pg/fwd.hpp"

namespace kept::query {

inline constexpr int kLongestSpanEnd = 512;  // in bytes

Datum arrayOf(Oid type, Datum* values, bool* nulls, int length);  // it raises PostgreSQL's errors

struct SortValues {
  Node* left;
  Node* right;
  int strategy;  // a btree's
};
// Those of a comparison's sides, if they have one type and it compares them in that type's default order.
std::optional<SortValues> sortValuesOf(Oid op, Oid collation, const void* left, const void* right);

// Whether a comparison's value lies between two bounds, in either order. Null unless it has sort values.
Node* makeBetweenValues(const void* comparison, const void* value, const void* bound,
                        const void* other_bound);

Node* makeFarthestSortValue(const void* like, bool highest);

Node* makeSpan(const void* low, const void* high);
Node* makeSpansMeet(const void* span, const void* other);

}  // namespace kept::query
